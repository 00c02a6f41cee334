//! CREATE TABLE ... LIKE: merges a new definition into a copy of an old one.

use fuseline_plan::{Diagnostic, Span};

use super::syntax::{Like, Merge, Part};
use crate::Result;
use crate::catalog::{ColumnDefinition, ColumnKind, TableDefinition};

fn rule(like: &Like, part: Part) -> Merge {
    let last_for = |part| like.rules.iter().rfind(|rule| rule.1 == part).map(|rule| rule.0);
    let default = if part == Part::Options { Merge::Overwriting } else { Merge::Including };
    last_for(part).or(last_for(Part::All)).unwrap_or(default)
}

/// The part that governs a column; physical columns are always inherited.
fn part_of(column: &ColumnDefinition) -> Option<Part> {
    match column.kind {
        ColumnKind::Physical(_) => None,
        ColumnKind::Metadata { .. } => Some(Part::Metadata),
        ColumnKind::Computed(_) => Some(Part::Generated),
    }
}

pub fn merge(base: &TableDefinition, new: TableDefinition, like: &Like) -> Result<TableDefinition> {
    // Whether the new table takes a part from the old one, given where it declares its own.
    let inherits = |part: Part, in_base: bool, own: Option<Span>| match (rule(like, part), own) {
        (Merge::Including, Some(span)) if in_base => {
            let part = format!("{part:?}").to_uppercase();
            let error = Diagnostic::new(format!("`{}` already declares this", like.table.text)).at(span);
            Err(error.help(format!("add (EXCLUDING {part}) or (OVERWRITING {part}) after LIKE")))
        }
        (merge, own) => Ok(merge != Merge::Excluding && own.is_none()),
    };
    let mut merged = TableDefinition { columns: merge_columns(base, &new, like), options: Vec::new(), ..new.clone() };
    for option in &base.options {
        let own = new.options.iter().find(|own| own.key == option.key).map(|own| own.span);
        if inherits(Part::Options, true, own)? {
            merged.options.push(option.clone());
        }
    }
    merged.options.extend(new.options);
    if inherits(Part::Watermarks, base.watermark.is_some(), new.watermark.map(|own| own.column.span))? {
        merged.watermark.clone_from(&base.watermark);
    }
    if inherits(Part::Constraints, !base.primary_key.is_empty(), new.primary_key.first().map(|own| own.span))? {
        merged.primary_key.clone_from(&base.primary_key);
    }
    if inherits(Part::Partitions, !base.partitioned_by.is_empty(), new.partitioned_by.first().map(|own| own.span))? {
        merged.partitioned_by.clone_from(&base.partitioned_by);
    }
    Ok(merged)
}

/// A name that stays in twice is reported when the merged table is checked.
fn merge_columns(base: &TableDefinition, new: &TableDefinition, like: &Like) -> Vec<ColumnDefinition> {
    let is_ruled = |column: &ColumnDefinition, merge| part_of(column).is_some_and(|part| rule(like, part) == merge);
    let mut columns: Vec<_> =
        base.columns.iter().filter(|column| !is_ruled(column, Merge::Excluding)).cloned().collect();
    for column in &new.columns {
        let same = |old: &&mut ColumnDefinition| old.name.text == column.name.text && part_of(old) == part_of(column);
        match columns.iter_mut().find(same) {
            Some(old) if is_ruled(column, Merge::Overwriting) => *old = column.clone(),
            _ => columns.push(column.clone()),
        }
    }
    columns
}
