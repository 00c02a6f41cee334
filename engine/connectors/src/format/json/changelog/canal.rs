//! Canal's envelope: the rows of one statement a line. For an update, `old` has the fields that changed.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::compute::interleave;
use foldhash::HashMap;
use fuseline_expr::{Fault, Field, Result, RowKind, TypeKind};
use regex::Regex;
use serde_json::value::RawValue;

use super::decode::{Changes, text};
use super::{Dialect, Json, Metadata, array_of, map_of, optional};
use crate::format::column::Column;
use crate::format::decode::Tally;
use crate::format::misfit::quote;
use crate::options::{Checked, Options};

/// The fields of the envelope. The first two also number the lists of rows.
const DATA: usize = 0;
const OLD: usize = 1;
const TYPE: usize = 2;
const IS_DDL: usize = 3;
const DATABASE: usize = 4;

pub struct Canal {
    /// Which databases and which tables are read.
    included: [Option<Regex>; 2],
}

impl Canal {
    pub fn configure(options: &Options) -> Checked<Self> {
        let whole = |pattern: &str| Regex::new(&format!("^(?:{pattern})$")).ok();
        let pattern = |key| options.parsed(key, "a regular expression", whole);
        Ok(Self { included: [pattern("canal-json.database.include")?, pattern("canal-json.table.include")?] })
    }

    fn includes(&self, envelopes: &[ArrayRef], line: usize) -> bool {
        self.included.iter().zip(&envelopes[DATABASE..]).all(|(pattern, names)| {
            pattern.as_ref().is_none_or(|pattern| text(names, line).is_some_and(|name| pattern.is_match(name)))
        })
    }
}

impl Dialect for Canal {
    /// `old` is read as text, as a field that it lacks is not one that was NULL.
    fn envelope(&self, row: Vec<Field>) -> Vec<Field> {
        let rows = [optional("data", array_of(TypeKind::Row(row))), optional("old", array_of(TypeKind::STRING))];
        let texts = ["type", "isDdl", "database", "table"].map(|name| optional(name, TypeKind::STRING));
        rows.into_iter().chain(texts).collect()
    }

    fn changes(&self, envelopes: &[ArrayRef], json: &Json) -> Result<Changes> {
        let [data, old] = [DATA, OLD].map(|at| envelopes[at].as_list::<i32>());
        let (mut changes, mut before) = (Changes::default(), Before::new(json));
        for line in (0..data.len()).filter(|line| self.includes(envelopes, *line)) {
            let rows = items(data, line);
            let kind = match text(&envelopes[TYPE], line) {
                Some("INSERT") => RowKind::Insert,
                Some("DELETE") => RowKind::Delete,
                Some("UPDATE") => RowKind::UpdateAfter,
                Some("CREATE") => continue,
                // Other changes of the schema leave the rows as they are.
                Some("ALTER" | "CINDEX" | "DINDEX" | "QUERY") if text(&envelopes[IS_DDL], line) == Some("true") => {
                    continue;
                }
                other => {
                    changes.refuse(line, || unknown(other));
                    continue;
                }
            };
            let first_before = before.rows;
            let is_whole = data.is_valid(line) && rows.clone().all(|row| data.values().is_valid(row));
            let checked = match kind {
                _ if !is_whole => Err(Fault::input("the change has no rows in \"data\"")),
                RowKind::UpdateAfter => before.add(rows.clone(), old.values(), items(old, line)),
                _ => Ok(()),
            };
            if let Err(fault) = checked {
                changes.refuse(line, || fault);
                continue;
            }
            for (row, row_before) in rows.zip(first_before..) {
                if kind == RowKind::UpdateAfter {
                    changes.push(line, RowKind::UpdateBefore, OLD, row_before);
                }
                changes.push(line, kind, DATA, row);
            }
        }
        let after = data.values().as_struct().columns();
        changes.lists = [after.to_vec(), before.finish(after)?];
        Ok(changes)
    }

    fn metadata(&self) -> Vec<Metadata> {
        let field = |key, name, kind| Metadata { key, path: vec![name], kind };
        vec![
            field("database", "database", TypeKind::STRING),
            field("table", "table", TypeKind::STRING),
            field("sql-type", "sqlType", map_of(TypeKind::Int)),
            field("pk-names", "pkNames", array_of(TypeKind::STRING)),
            field("ingestion-timestamp", "ts", TypeKind::TimestampLtz(3)),
            field("event-timestamp", "es", TypeKind::TimestampLtz(3)),
        ]
    }

    fn frame(&self, retracts: bool, _: bool) -> [&'static str; 2] {
        [r#"{"data":["#, if retracts { r#"],"type":"DELETE"}"# } else { r#"],"type":"INSERT"}"# }]
    }
}

/// For each row, a list and a position in it.
type Places = Vec<(usize, usize)>;

/// The rows as they were before their updates.
struct Before<'a> {
    json: &'a Json,
    rows: usize,
    /// For each field, the values that `old` has, and where each row's value is.
    fields: Vec<(Column, Places)>,
}

impl<'a> Before<'a> {
    fn new(json: &'a Json) -> Self {
        let fields = json.fields.iter().map(|field| (Column::new(field, json.rules.timestamps), Vec::new())).collect();
        Self { json, rows: 0, fields }
    }

    /// Adds a row for each of `rows`, from the objects at `objects`.
    fn add(&mut self, rows: Range<usize>, old: &ArrayRef, objects: Range<usize>) -> Result<()> {
        let unpaired = || Fault::input("an update needs an object in \"old\" for each row of \"data\"");
        if rows.len() != objects.len() {
            return Err(unpaired());
        }
        for (row, object) in rows.zip(objects) {
            let changed: HashMap<String, &RawValue> =
                text(old, object).and_then(|object| serde_json::from_str(object).ok()).ok_or_else(unpaired)?;
            for (field, (column, places)) in self.json.fields.iter().zip(&mut self.fields) {
                places.truncate(self.rows);
                let (value, next) = (changed.get(&field.name), column.rows());
                if let Some(value) = value {
                    let pushed = self.json.rules.value(value.get(), column, &mut Tally::default());
                    pushed.inspect_err(|_| column.truncate(next))?;
                }
                places.push(if value.is_some() { (OLD, next) } else { (DATA, row) });
            }
            self.rows += 1;
        }
        Ok(())
    }

    fn finish(mut self, after: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let column = |((old, places), after): (&mut (Column, Places), &ArrayRef)| {
            Ok(interleave(&[after, &old.finish()?], &places[..self.rows])?)
        };
        self.fields.iter_mut().zip(after).map(column).collect()
    }
}

fn items(lists: &ListArray, line: usize) -> Range<usize> {
    lists.value_offsets()[line] as usize..lists.value_offsets()[line + 1] as usize
}

#[cold]
fn unknown(operation: Option<&str>) -> Fault {
    match operation {
        Some(operation) => {
            Fault::input(format!("the \"type\" {} is none of INSERT, UPDATE and DELETE", quote(operation)))
        }
        None => Fault::input("the change has no \"type\""),
    }
}
