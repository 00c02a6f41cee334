//! Keys with their accumulators: the state that plain and windowed aggregates have in common.
//!
//! It is saved as a table for the row counts and one for each call, named as the call is written.
//! Their keys are the group's key, any columns that stand for its scope, and the entry's own keys.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use fuseline_expr::{AggregateCall, Chunk, Fault, Field, Result, Type};
use fuseline_plan::Phase;
use fuseline_state::{KeyTable, Reservation, StateTable};

use crate::Environment;
use crate::accumulators::{Accumulators, Entries};

/// A partial phase hands on its groups at either size, so that they stay near the processor's cache.
const PARTIAL_GROUPS: usize = 1 << 15;
const PARTIAL_BYTES: usize = 32 << 20;

/// The most groups in one piece of a snapshot.
pub const SNAPSHOT_GROUPS: usize = 1 << 16;

/// What an aggregate computes. For a final phase, `input` and `keys` are those of its partial phase.
pub struct Grouping<'a> {
    pub input: &'a [Field],
    pub keys: &'a [usize],
    pub calls: &'a [AggregateCall],
    pub phase: Phase,
    pub input_updates: bool,
}

pub struct Groups {
    pub keys: KeyTable,
    pub accumulators: Accumulators,
    pub phase: Phase,
    key_columns: Vec<usize>,
    table_names: Vec<String>,
    max_parallelism: u32,
    reservation: Reservation,
}

impl Groups {
    pub fn new(grouping: &Grouping, environment: &Environment) -> Result<Self> {
        let Grouping { input, keys, calls, phase, input_updates } = *grouping;
        let types = types_of(input);
        Ok(Self {
            keys: KeyTable::new(&keys.iter().map(|key| types[*key].clone()).collect::<Vec<_>>()),
            accumulators: Accumulators::new(&types, calls, input_updates, &environment.options())?,
            phase,
            key_columns: if phase == Phase::Final { (0..keys.len()).collect() } else { keys.to_vec() },
            table_names: table_names(calls, input),
            max_parallelism: environment.settings.max_parallelism,
            reservation: environment.budget.reserve(),
        })
    }

    pub fn key_columns(&self, chunk: &Chunk) -> Vec<ArrayRef> {
        self.key_columns.iter().map(|key| chunk.columns[*key].clone()).collect()
    }

    /// The columns of a partial row that follow its key: first its count of rows.
    pub fn partial_columns<'a>(&self, chunk: &'a Chunk) -> &'a [ArrayRef] {
        &chunk.columns[self.key_columns.len()..]
    }

    /// Replaces `ids` by each row's group, making those that are new.
    pub fn find(&mut self, chunk: &Chunk, scopes: Option<&[u32]>, ids: &mut Vec<u32>) -> Result<()> {
        self.keys.intern(&self.key_columns(chunk), chunk.rows, scopes, ids)?;
        self.accumulators.grow(self.keys.id_limit());
        Ok(())
    }

    pub fn update(&mut self, chunk: &Chunk, ids: &[u32]) -> Result<()> {
        match self.phase {
            Phase::Whole | Phase::Partial => self.accumulators.update(chunk, ids),
            Phase::Final => self.accumulators.absorb_partials(self.partial_columns(chunk), ids),
        }
    }

    /// Adds groups to those with the same keys in another scope, and gives those.
    pub fn merge_into(&mut self, ids: &[u32], scope: u32) -> Result<Vec<u32>> {
        let merged = self.keys.intern_copies(ids, scope)?;
        self.accumulators.grow(self.keys.id_limit());
        self.accumulators.merge(ids, &merged)?;
        Ok(merged)
    }

    /// The keys, and then the results or, in a partial phase, the partial results.
    pub fn rows(&self, ids: &[u32]) -> Result<Chunk> {
        let values = match self.phase {
            Phase::Partial => self.accumulators.partials(ids)?,
            Phase::Whole | Phase::Final => self.accumulators.results(ids)?,
        };
        Ok(Chunk::new([self.keys.columns(ids)?, values].concat(), ids.len()))
    }

    pub fn remove(&mut self, ids: &[u32]) {
        self.accumulators.reset(ids);
        if ids.len() == self.keys.len() {
            self.keys.clear();
        } else {
            ids.iter().for_each(|id| self.keys.remove(*id));
        }
    }

    /// Whether this is a partial phase that should flush.
    pub fn is_full(&self) -> bool {
        self.phase == Phase::Partial && (self.keys.len() >= PARTIAL_GROUPS || self.bytes() >= PARTIAL_BYTES)
    }

    /// Charges the budget for the groups, and for what their operator keeps `beside` them.
    pub fn charge(&mut self, beside: usize) -> Result<()> {
        self.reservation.resize(self.bytes() + beside)
    }

    pub fn charged(&self) -> u64 {
        self.reservation.bytes()
    }

    /// The state of some groups. `scopes` are columns that say what each one's scope stands for.
    pub fn snapshot(&self, ids: &[u32], scopes: Vec<ArrayRef>) -> Result<Vec<StateTable>> {
        if self.phase == Phase::Partial {
            return Err(Fault::internal("a partial aggregate was not flushed before its snapshot"));
        }
        let group_keys = [self.keys.columns(ids)?, scopes].concat();
        let table = |(part, name): (usize, &String)| {
            let Entries { owners, keys, values } = self.accumulators.export(part, ids)?;
            let keys = [take_arrays(&group_keys, &UInt32Array::from(owners), None)?, keys].concat();
            Ok(StateTable::keyed(name, keys, self.key_columns.len(), values, self.max_parallelism))
        };
        self.table_names.iter().enumerate().map(table).collect()
    }

    /// Loads the tables that are its own. `scopes` gives the scopes for columns of `scope_types`.
    pub fn restore(
        &mut self,
        tables: &[StateTable],
        scope_types: &[DataType],
        scopes: &mut dyn FnMut(&[ArrayRef]) -> Option<Vec<u32>>,
    ) -> Result<()> {
        let mut ids = Vec::new();
        for table in tables {
            let Some(part) = self.table_names.iter().position(|name| *name == table.name) else { continue };
            let (entry_types, value_types) = self.accumulators.export(part, &[])?.types();
            table.check(&[self.keys.types(), scope_types, &entry_types].concat(), &value_types)?;
            let (keys, rest) = table.keys.split_at(self.key_columns.len());
            let (scope_columns, entry_keys) = rest.split_at(scope_types.len());
            self.keys.intern(keys, table.rows(), scopes(scope_columns).as_deref(), &mut ids)?;
            self.accumulators.grow(self.keys.id_limit());
            self.accumulators.restore(part, &[entry_keys, &table.values].concat(), &ids)?;
            self.charge(0)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.keys.bytes() + self.accumulators.bytes()
    }
}

pub fn types_of(columns: &[Field]) -> Vec<Type> {
    columns.iter().map(|column| column.ty.clone()).collect()
}

fn table_names(calls: &[AggregateCall], input: &[Field]) -> Vec<String> {
    let written: Vec<_> = calls.iter().map(|call| call.display(input).to_string()).collect();
    let unique = |(at, name): (usize, &String)| match written[..at].iter().filter(|other| *other == name).count() {
        0 => name.clone(),
        earlier => format!("{name} #{}", earlier + 1),
    };
    std::iter::once("rows".into()).chain(written.iter().enumerate().map(unique)).collect()
}

/// The distinct ids of one batch, in order of first appearance.
#[derive(Default)]
pub struct Touched {
    pub ids: Vec<u32>,
    /// The first row of each.
    pub first_rows: Vec<u32>,
    /// For an id that is in `ids`, its position there; anything for the others.
    positions: Vec<u32>,
}

impl Touched {
    pub fn collect(&mut self, row_ids: &[u32], id_limit: usize) {
        self.ids.clear();
        self.first_rows.clear();
        self.positions.resize(id_limit, 0);
        for (row, id) in (0..).zip(row_ids) {
            let position = &mut self.positions[*id as usize];
            if self.ids.get(*position as usize) != Some(id) {
                *position = self.ids.len() as u32;
                self.ids.push(*id);
                self.first_rows.push(row);
            }
        }
    }

    pub fn position(&self, id: u32) -> usize {
        self.positions[id as usize] as usize
    }

    pub fn bytes(&self) -> usize {
        fuseline_state::heap_bytes(&self.positions)
    }
}
