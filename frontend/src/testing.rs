//! A session for tests, whose connectors accept any table.

use std::sync::Arc;

use fuseline_plan::{Connectors, OptionError, SinkTraits, SourceTraits, Table};

use crate::{Session, Settings};

struct Accepting;

impl Connectors for Accepting {
    fn source(&self, _: &Table) -> Result<SourceTraits, OptionError> {
        Ok(SourceTraits { bounded: true, updates: false, serial: false, parallelism: None })
    }

    fn sink(&self, _: &Table) -> Result<SinkTraits, OptionError> {
        Ok(SinkTraits { takes_updates: true, parallelism: None })
    }
}

pub fn session() -> Session {
    Session::new(Settings::default(), Arc::new(Accepting))
}
