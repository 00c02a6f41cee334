//! Debezium's envelope: one change a line, with the row `before` and `after` it.

use arrow::array::{Array, ArrayRef, AsArray};
use fuseline_expr::{Fault, Field, Result, RowKind, TypeKind};

use super::decode::{Changes, text};
use super::{Dialect, Json, Metadata, map_of, optional};
use crate::format::misfit::quote;
use crate::options::{Checked, Options};

const BEFORE: usize = 0;
const AFTER: usize = 1;
const OPERATION: usize = 2;

pub struct Debezium {
    /// Whether Kafka Connect has put a schema beside each envelope.
    has_schema: bool,
}

impl Debezium {
    pub fn configure(options: &Options) -> Checked<Self> {
        Ok(Self { has_schema: options.flag("debezium-json.schema-include", false)? })
    }

    #[cold]
    fn unknown(&self, operation: Option<&str>) -> Fault {
        match operation {
            Some(operation) => Fault::input(format!("the \"op\" {} is none of r, c, u and d", quote(operation))),
            None => Fault::input("the change has no \"op\"").advise(match self.has_schema {
                true => "if it is not under \"payload\", remove 'debezium-json.schema-include'",
                false => "if it is under \"payload\", set 'debezium-json.schema-include' = 'true'",
            }),
        }
    }
}

impl Dialect for Debezium {
    fn envelope(&self, row: Vec<Field>) -> Vec<Field> {
        let row = TypeKind::Row(row);
        vec![optional("before", row.clone()), optional("after", row), optional("op", TypeKind::STRING)]
    }

    fn changes(&self, envelopes: &[ArrayRef], _: &Json) -> Result<Changes> {
        let mut changes = Changes::default();
        changes.lists = [BEFORE, AFTER].map(|list| envelopes[list].as_struct().columns().to_vec());
        for line in 0..envelopes[OPERATION].len() {
            let halves: &[(RowKind, usize)] = match text(&envelopes[OPERATION], line) {
                Some("r" | "c") => &[(RowKind::Insert, AFTER)],
                Some("u") => &[(RowKind::UpdateBefore, BEFORE), (RowKind::UpdateAfter, AFTER)],
                Some("d") => &[(RowKind::Delete, BEFORE)],
                other => {
                    changes.refuse(line, || self.unknown(other));
                    continue;
                }
            };
            match halves.iter().find(|(_, list)| envelopes[*list].is_null(line)) {
                Some((_, list)) => changes.refuse(line, || missing_row(*list)),
                None => halves.iter().for_each(|(kind, list)| changes.push(line, *kind, *list, line)),
            }
        }
        Ok(changes)
    }

    fn wrapper(&self) -> Option<&'static str> {
        self.has_schema.then_some("payload")
    }

    fn metadata(&self) -> Vec<Metadata> {
        let inside = |key, path: &[&'static str], kind| Metadata {
            key,
            path: self.wrapper().iter().chain(path).copied().collect(),
            kind,
        };
        vec![
            Metadata { key: "schema", path: vec!["schema"], kind: TypeKind::STRING },
            inside("ingestion-timestamp", &["ts_ms"], TypeKind::TimestampLtz(3)),
            inside("source.timestamp", &["source", "ts_ms"], TypeKind::TimestampLtz(3)),
            inside("source.database", &["source", "db"], TypeKind::STRING),
            inside("source.schema", &["source", "schema"], TypeKind::STRING),
            inside("source.table", &["source", "table"], TypeKind::STRING),
            inside("source.properties", &["source"], map_of(TypeKind::STRING)),
        ]
    }

    fn frame(&self, retracts: bool, omit_nulls: bool) -> [&'static str; 2] {
        match (retracts, omit_nulls) {
            (false, false) => [r#"{"before":null,"after":"#, r#","op":"c"}"#],
            (false, true) => [r#"{"after":"#, r#","op":"c"}"#],
            (true, false) => [r#"{"before":"#, r#","after":null,"op":"d"}"#],
            (true, true) => [r#"{"before":"#, r#","op":"d"}"#],
        }
    }
}

#[cold]
fn missing_row(list: usize) -> Fault {
    match list {
        BEFORE => Fault::input("an update or a delete has no row \"before\" it")
            .advise("in PostgreSQL, run ALTER TABLE ... REPLICA IDENTITY FULL"),
        _ => Fault::input("an insert or an update has no row \"after\" it"),
    }
}
