//! SHOW and DESCRIBE.

use std::collections::BTreeSet;

use fuseline_expr::functions;
use fuseline_plan::LogicalGraph;

use super::bind::{AGGREGATES, OVER_FUNCTIONS};
use super::syntax::Listing;
use super::{Binder, Column, Role};
use crate::catalog::{ColumnKind, Name, Object, TableDefinition};
use crate::{Action, Result, Session};

fn table(columns: &[&str], rows: Vec<Vec<Option<String>>>) -> Action {
    Action::Show { columns: columns.iter().map(|name| name.to_string()).collect(), rows }
}

fn list(heading: &str, names: BTreeSet<&str>) -> Action {
    table(&[heading], names.into_iter().map(|name| vec![Some(name.to_owned())]).collect())
}

impl Session {
    pub(super) fn show(&self, listing: Listing) -> Action {
        let is_view = |name: &&str| matches!(self.catalog.get(name), Some(Object::View(_)));
        match listing {
            Listing::Tables => list("table name", self.catalog.names()),
            Listing::Views => list("view name", self.catalog.names().into_iter().filter(is_view).collect()),
            Listing::Functions => {
                list("function name", functions::names().chain(AGGREGATES).chain(OVER_FUNCTIONS).collect())
            }
            Listing::Settings => {
                let rows = self.settings.entries().into_iter().map(|(key, value)| vec![Some(key), Some(value)]);
                table(&["key", "value"], rows.collect())
            }
        }
    }

    pub(super) fn describe(&self, name: &Name) -> Result<Action> {
        let relation = Binder::for_definitions(self, &mut LogicalGraph::default()).source(name)?;
        let definition = self.catalog.table(name).ok();
        let row = |(at, column): (usize, &Column)| {
            let mark = match column.role {
                Role::EventTime => " *ROWTIME*",
                Role::ProcessingTime => " *PROCTIME*",
                _ => "",
            };
            let ty = &column.field.ty;
            let basics =
                [column.field.name.clone(), format!("{}{mark}", ty.kind), ty.nullable.to_string().to_uppercase()];
            let declared = definition.map(|table| self.declarations(table, at)).unwrap_or_default();
            basics.map(Some).into_iter().chain(declared).collect()
        };
        let rows = relation.columns.iter().enumerate().map(row).collect();
        Ok(table(&["name", "type", "null", "key", "extras", "watermark"], rows))
    }

    /// The key, the extras and the watermark of a column.
    fn declarations(&self, table: &TableDefinition, at: usize) -> [Option<String>; 3] {
        let column = &table.columns[at];
        let key: Vec<_> = table.primary_key.iter().map(|name| name.text.as_str()).collect();
        let extras = match &column.kind {
            ColumnKind::Physical(_) => None,
            ColumnKind::Metadata { key, is_virtual, .. } => {
                Some(format!("METADATA FROM '{key}'{}", if *is_virtual { " VIRTUAL" } else { "" }))
            }
            ColumnKind::Computed(span) => Some(format!("AS {}", self.sources.text(*span))),
        };
        let watermark = table.watermark.as_ref().filter(|watermark| watermark.column.text == column.name.text);
        [
            key.contains(&column.name.text.as_str()).then(|| format!("PRI({})", key.join(", "))),
            extras,
            watermark.map(|watermark| self.sources.text(watermark.expr).to_owned()),
        ]
    }
}
