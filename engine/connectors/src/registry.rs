//! Finds the connector that a table names, and has it check the table.

use fuseline_expr::Fault;
use fuseline_plan::{Connectors, OptionError, SinkTraits, SourceTraits, Table};

use crate::blackhole;
use crate::options::{Checked, Options, alternatives, refuse};
use crate::sink::Writable;
use crate::source::Readable;

/// Checks a table and gives what reads or writes it.
type Configure<T> = fn(&Table, &Options) -> Checked<Box<T>>;

struct Connector {
    source: Option<Configure<dyn Readable>>,
    sink: Option<Configure<dyn Writable>>,
}

const CONNECTORS: &[(&str, Connector)] = &[("blackhole", Connector { source: None, sink: Some(blackhole::sink) })];

/// The connectors that are part of Fuseline.
#[derive(Clone, Copy, Debug, Default)]
pub struct BuiltIn;

impl Connectors for BuiltIn {
    fn source(&self, table: &Table) -> Checked<SourceTraits> {
        Ok(readable(table)?.traits())
    }

    fn sink(&self, table: &Table) -> Checked<SinkTraits> {
        Ok(writable(table)?.traits())
    }
}

pub(crate) fn readable(table: &Table) -> Checked<Box<dyn Readable>> {
    configure(table, "read", |connector| connector.source)
}

pub(crate) fn writable(table: &Table) -> Checked<Box<dyn Writable>> {
    configure(table, "written", |connector| connector.sink)
}

fn configure<T: ?Sized>(table: &Table, used: &str, side: fn(&Connector) -> Option<Configure<T>>) -> Checked<Box<T>> {
    let options = Options::new(&table.options);
    let (name, connector) = options.named("connector", CONNECTORS)?;
    let Some(configure) = side(connector) else {
        let able = CONNECTORS.iter().filter(|(_, connector)| side(connector).is_some()).map(|(name, _)| *name);
        let message = format!("`{}` is a {name} table, which cannot be {used}", table.name);
        return Err(refuse("connector", message, format!("use {}", alternatives(able))));
    };
    let configured = configure(table, &options)?;
    options.refuse_unknown(name)?;
    Ok(configured)
}

/// For a job graph that did not come through a frontend's checks.
pub(crate) fn as_fault(error: OptionError) -> Fault {
    Fault { advice: error.advice, ..Fault::input(error.message) }
}
