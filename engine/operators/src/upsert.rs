//! Keeps one row for each primary key: behind a feed that repeats changes, and ahead of an upsert sink.
//!
//! Invariant: what has been emitted adds up to the newest row of each key. Equal rows are counted and
//! found by hash, so a retraction costs the same however many rows its key has.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{Chunk, Field, Result, RowKind};
use fuseline_plan::{self as plan, UpsertRule};
use fuseline_state::{Expiry, Extent, KeyTable, Reservation, Snapshot, StateTable, heap_bytes};

use crate::groups::types_of;
use crate::{Environment, Operator, OperatorStats, Output};

const TABLE: &str = "rows";
const COPIES: &str = "copies";
const ARRIVAL: &str = "arrival";
const NONE: u32 = u32::MAX;

pub struct Upsert {
    plan: plan::Upsert,
    keys: KeyTable,
    /// By key.
    newest: Vec<u32>,
    rows: KeyTable,
    /// By row. Those with copies are linked in their key's list.
    entries: Vec<Entry>,
    arrivals: i64,
    expiry: Expiry,
    reservation: Reservation,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: u32,
    older: u32,
    newer: u32,
    copies: i64,
    /// Orders the rows of a key in a snapshot.
    arrival: i64,
}

impl Upsert {
    pub fn new(plan: &plan::Upsert, input: &[Field], environment: &Environment) -> Self {
        Self {
            plan: plan.clone(),
            keys: KeyTable::new(&plan.keys.iter().map(|key| input[*key].ty.clone()).collect::<Vec<_>>()),
            newest: Vec::new(),
            rows: KeyTable::new(&types_of(input)),
            entries: Vec::new(),
            arrivals: 0,
            expiry: Expiry::new(environment.settings.state_ttl_ms),
            reservation: environment.budget.reserve(),
        }
    }

    fn keys_of(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.plan.keys.iter().map(|key| columns[*key].clone()).collect()
    }

    /// Gives the ids of rows, each of which then knows its key.
    fn intern(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let (mut keys, mut ids) = (Vec::new(), Vec::new());
        self.keys.intern(&self.keys_of(columns), rows, None, &mut keys)?;
        self.rows.intern(columns, rows, None, &mut ids)?;
        self.newest.resize(self.keys.id_limit(), NONE);
        self.entries.resize(self.rows.id_limit(), Entry::default());
        ids.iter().zip(keys).for_each(|(id, key)| self.entries[*id as usize].key = key);
        Ok(ids)
    }

    /// Makes a row the newest of its key.
    fn add(&mut self, id: u32, copies: i64) {
        let Entry { key, copies: held, .. } = self.entries[id as usize];
        self.unlink(id);
        let older = std::mem::replace(&mut self.newest[key as usize], id);
        if let Some(older) = self.entries.get_mut(older as usize) {
            older.newer = id;
        }
        self.arrivals += 1;
        self.entries[id as usize] = Entry { key, older, newer: NONE, copies: held + copies, arrival: self.arrivals };
    }

    /// Takes away all copies of a row, if it is one.
    fn unlink(&mut self, id: u32) {
        let Some(entry) = self.entries.get_mut(id as usize).filter(|entry| entry.copies > 0) else { return };
        entry.copies = 0;
        let Entry { key, older, newer, .. } = *entry;
        *self.entries.get_mut(newer as usize).map_or(&mut self.newest[key as usize], |it| &mut it.older) = older;
        if let Some(older) = self.entries.get_mut(older as usize) {
            older.newer = newer;
        }
    }

    fn apply(&mut self, id: u32, kind: RowKind) {
        let Entry { key, copies, .. } = self.entries[id as usize];
        match (self.plan.rule, kind) {
            (UpsertRule::Replace, RowKind::UpdateBefore) => {}
            (UpsertRule::Replace, _) => self.unlink(self.newest[key as usize]),
            (UpsertRule::Newest, _) if !kind.retracts() => {}
            (UpsertRule::Newest, _) if copies > 1 => self.entries[id as usize].copies -= 1,
            (UpsertRule::Newest, _) => self.unlink(id),
        }
        if !kind.retracts() {
            self.add(id, 1);
        }
    }

    /// Frees those of the rows that have no copy, and the keys that have no row.
    fn free<'a>(&mut self, ids: impl Iterator<Item = &'a u32>) -> Result<()> {
        for &id in ids {
            let Entry { key, copies, .. } = self.entries[id as usize];
            if copies == 0 {
                self.rows.remove(id);
                self.expiry.forget(id);
            }
            if self.newest[key as usize] == NONE {
                self.keys.remove(key);
            }
        }
        let lists = heap_bytes(&self.newest) + heap_bytes(&self.entries);
        self.reservation.resize(self.keys.bytes() + self.rows.bytes() + lists + self.expiry.bytes())
    }
}

impl Operator for Upsert {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let ids = self.intern(&chunk.columns, chunk.rows)?;
        let (mut emitted, mut kinds, mut causes) = (Vec::new(), Vec::new(), Vec::new());
        // What was newest before the first half of an update whose second half is next.
        let mut pending = None;
        for (row, &id) in ids.iter().enumerate() {
            let (key, kind) = (self.entries[id as usize].key, chunk.kind(row));
            let before = pending.take().unwrap_or(self.newest[key as usize]);
            self.apply(id, kind);
            let is_second_half =
                |next: &u32| self.entries[*next as usize].key == key && chunk.kind(row + 1) == RowKind::UpdateAfter;
            if kind == RowKind::UpdateBefore && ids.get(row + 1).is_some_and(is_second_half) {
                pending = Some(before);
                continue;
            }
            let changes: &[(RowKind, u32)] = match (before, self.newest[key as usize]) {
                // A row that is written again must keep the state after this one alive too.
                (_, after) if before == after && (kind.retracts() || !self.expiry.is_on()) => &[],
                (NONE, after) => &[(RowKind::Insert, after)],
                (_, NONE) => &[(RowKind::Delete, before)],
                (_, after) => &[(RowKind::UpdateBefore, before), (RowKind::UpdateAfter, after)],
            };
            for (kind, id) in changes {
                kinds.push(*kind as u8);
                emitted.push(*id);
                causes.push(row);
            }
        }
        if self.expiry.is_on() {
            let written = ids.iter().enumerate().filter(|(row, _)| !chunk.kind(*row).retracts());
            self.expiry.touch(&written.map(|(_, id)| *id).collect::<Vec<_>>());
        }
        let changes = Chunk {
            kinds: Some(kinds.into()),
            watermarks: chunk.watermarks.map(|met| causes.iter().map(|row| met[*row]).collect()),
            ..Chunk::new(self.rows.columns(&emitted)?, emitted.len())
        };
        self.free(ids.iter().chain(&emitted))?;
        output.chunk(changes)
    }

    fn deadline(&self) -> Option<i64> {
        self.expiry.deadline()
    }

    fn tick(&mut self, now_ms: i64, _: &mut dyn Output) -> Result<()> {
        let expired = self.expiry.expired(now_ms);
        expired.iter().for_each(|id| self.unlink(*id));
        self.free(expired.iter())
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { state_bytes: self.reservation.bytes(), ..OperatorStats::default() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let extent = self.rows.extent(wanted);
        let keys = |ids: &[u32], _| self.rows.columns(ids).map(|row| [self.keys_of(&row), row].concat());
        let values = |ids: &[u32]| {
            let column = |name: &str, number: fn(&Entry) -> i64| {
                let numbers = ids.iter().map(|id| number(&self.entries[*id as usize]));
                (name.to_string(), Arc::new(Int64Array::from_iter_values(numbers)) as ArrayRef)
            };
            let own = [column(COPIES, |entry| entry.copies), column(ARRIVAL, |entry| entry.arrival)];
            Ok(own.into_iter().chain(self.expiry.column(ids)).collect())
        };
        let tables = self.rows.changes(extent).tables(TABLE, self.plan.keys.len(), &keys, &values)?;
        self.rows.mark_saved();
        Ok(Snapshot { tables, extent, live_rows: self.rows.len() as u64 })
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        let mut saved = Vec::new();
        for table in tables.iter().filter(|table| table.name == TABLE) {
            table.check_keys(&[self.keys.types(), self.rows.types()].concat())?;
            let ids = self.intern(&table.keys[self.plan.keys.len()..], table.rows)?;
            self.expiry.restore(table, &ids)?;
            let numbers =
                |name| table.required(name, &DataType::Int64).map(|it| it.as_primitive::<Int64Type>().values());
            saved.extend(numbers(ARRIVAL)?.iter().zip(numbers(COPIES)?.iter().zip(ids)));
        }
        saved.sort_unstable();
        saved.into_iter().for_each(|(_, (copies, id))| self.add(id, *copies));
        self.free([].iter())
    }
}

/// What must be the same for saved rows to fit. They are saved by position, so their names are in it.
pub fn shape(plan: &plan::Upsert, input: &[Field]) -> String {
    let column = |column: &Field| format!("{} {}", column.name, column.ty.kind.canonical());
    let columns: Vec<_> = input.iter().map(column).collect();
    let keys: Vec<_> = plan.keys.iter().map(|key| input[*key].name.as_str()).collect();
    format!("{} ({}) by ({})", plan.rule.canonical(), columns.join(", "), keys.join(", "))
}
