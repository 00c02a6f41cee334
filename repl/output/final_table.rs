//! The table that is left when a changelog has been applied.

use std::collections::HashMap;

use fuseline_expr::RowKind;

use super::Row;

#[derive(Default)]
pub struct FinalTable {
    rows: HashMap<Row, Presence>,
    changes: u64,
}

struct Presence {
    copies: i64,
    since: u64,
}

impl FinalTable {
    pub fn apply(&mut self, kind: RowKind, row: &Row) {
        let change = if kind.retracts() { -1 } else { 1 };
        self.changes += 1;
        match self.rows.get_mut(row) {
            Some(presence) if presence.copies + change == 0 => drop(self.rows.remove(row)),
            Some(presence) => presence.copies += change,
            None => drop(self.rows.insert(row.clone(), Presence { copies: change, since: self.changes })),
        }
    }

    /// In the order in which they came to stay.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_unstable_by_key(|(_, presence)| presence.since);
        rows.into_iter().flat_map(|(row, presence)| std::iter::repeat_n(row, presence.copies.max(0) as usize))
    }
}
