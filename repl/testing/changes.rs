//! What a list of changes comes to.

use std::collections::HashMap;

use fuseline_expr::{RowKind, Value};
use fuseline_frontend::Change;

pub fn picked(row: &[Value], columns: &[usize]) -> Vec<Value> {
    columns.iter().map(|at| row[*at].clone()).collect()
}

/// The rows that are left, in the order in which they came.
pub fn final_rows(changes: Vec<Change>) -> Vec<Vec<Value>> {
    let mut rows = Vec::new();
    let mut places: HashMap<Vec<Value>, Vec<usize>> = HashMap::new();
    for (kind, row) in changes {
        let places = places.entry(row.clone()).or_default();
        if !kind.retracts() {
            places.push(rows.len());
            rows.push(Some(row));
        } else if let Some(place) = places.pop() {
            rows[place] = None;
        }
    }
    rows.into_iter().flatten().collect()
}

/// Makes each change retract the last row with its key, whole, as a table of upserts does.
pub fn by_key(changes: Vec<Change>, key: &[usize]) -> Vec<Change> {
    let (mut latest, mut complete) = (HashMap::new(), Vec::new());
    for (kind, row) in changes {
        let old = latest.remove(&picked(&row, key));
        if kind.retracts() {
            complete.extend(old.map(|old| (RowKind::Delete, old)));
            continue;
        }
        let kind = if old.is_some() { RowKind::UpdateAfter } else { RowKind::Insert };
        complete.extend(old.map(|old| (RowKind::UpdateBefore, old)));
        latest.insert(picked(&row, key), row.clone());
        complete.push((kind, row));
    }
    complete
}
