//! COUNT, SUM and AVG of distinct values.
//!
//! Each group counts how often it holds each value. The plain aggregate is shown a value when its
//! count leaves zero, and a retraction of it when the count returns there.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Expr, Fault, Result, RowKind};
use fuseline_jit::Options;
use fuseline_state::{Extent, KeyTable, PIECE_ROWS, heap_bytes};

use super::layout::WordLayout;
use super::words::Words;
use super::{Accumulator, Entries, weights};

const NONE: u32 = u32::MAX;

/// A value of one group. Those with a positive count are linked in their group's list.
#[derive(Clone, Copy, Default)]
struct Member {
    count: i64,
    previous: u32,
    next: u32,
}

pub struct Distinct {
    /// The scope of a value is its group.
    values: KeyTable,
    members: Vec<Member>,
    heads: Vec<u32>,
    plain: AggregateCall,
    cells: Vec<usize>,
    words: Words,
}

impl Distinct {
    pub fn new(call: &AggregateCall, options: &Options) -> Result<Self> {
        let types: Vec<_> = call.arguments.iter().map(|argument| argument.ty.clone().with_nullable(false)).collect();
        let read = if call.function == AggregateFunction::Count { &[] } else { &types[..] };
        let arguments = read.iter().enumerate().map(|(at, ty)| Expr::column(at, ty.clone())).collect();
        let plain = AggregateCall { arguments, distinct: false, filter: None, ..call.clone() };
        let mut layout = WordLayout::new();
        let cells = layout.add(&plain, true).ok_or_else(|| Fault::internal("a sum has no argument"))?;
        let words = Words::new(read, layout, options)?;
        Ok(Self { values: KeyTable::new(&types), members: Vec::new(), heads: Vec::new(), plain, cells, words })
    }

    fn add(&mut self, columns: &[ArrayRef], weights: impl Iterator<Item = i64>, groups: &[u32]) -> Result<()> {
        let mut ids = Vec::new();
        self.values.intern(columns, groups.len(), Some(groups), &mut ids)?;
        self.members.resize(self.values.id_limit(), Member::default());
        let nulls = columns.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        let (mut changed, mut kinds) = (Vec::new(), Vec::new());
        for (row, weight) in weights.enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|n| n.is_valid(*row))) {
            if let Some(kind) = self.count(ids[row], groups[row], weight) {
                changed.push(row as u32);
                kinds.push(kind as u8);
            }
        }
        ids.iter().filter(|id| self.members[**id as usize].count == 0).for_each(|id| self.values.remove(*id));

        let owners: Vec<_> = changed.iter().map(|row| groups[*row as usize]).collect();
        let read = Chunk::new(columns[..self.plain.arguments.len()].to_vec(), groups.len());
        self.words.update(&Chunk { kinds: Some(kinds.into()), ..read.take(&UInt32Array::from(changed))? }, &owners)
    }

    /// Changes a value's count, and says whether that adds it to its group or takes it out.
    fn count(&mut self, id: u32, group: u32, weight: i64) -> Option<RowKind> {
        let Member { count, previous, next } = self.members[id as usize];
        self.members[id as usize].count = (count + weight).max(0);
        let head = &mut self.heads[group as usize];
        match (count > 0, count + weight > 0) {
            (false, true) => {
                self.members[id as usize] = Member { count: weight, previous: NONE, next: *head };
                if let Some(second) = self.members.get_mut(std::mem::replace(head, id) as usize) {
                    second.previous = id;
                }
                Some(RowKind::Insert)
            }
            (true, false) => {
                *self.members.get_mut(previous as usize).map_or(head, |previous| &mut previous.next) = next;
                if let Some(next) = self.members.get_mut(next as usize) {
                    next.previous = previous;
                }
                Some(RowKind::Delete)
            }
            _ => None,
        }
    }

    fn counts(&self, ids: &[u32]) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| self.members[*id as usize].count)))
    }

    fn ids(&self, group: u32) -> impl Iterator<Item = u32> {
        let linked = |id: u32| (id != NONE).then_some(id);
        std::iter::successors(linked(self.heads[group as usize]), move |id| linked(self.members[*id as usize].next))
    }
}

impl Accumulator for Distinct {
    fn grow(&mut self, limit: usize) {
        self.heads.resize(self.heads.len().max(limit), NONE);
        self.words.grow(limit);
    }

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        self.add(&arguments.columns, weights(arguments), groups)
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        Ok(self.words.result(&self.plain, &self.cells, groups))
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        let entries = (0..).zip(groups).flat_map(|(at, group)| self.ids(*group).map(move |id| (at, id)));
        let (owners, ids): (_, Vec<_>) = entries.unzip();
        Ok(Entries { owners, keys: self.values.columns(&ids)?, values: vec![self.counts(&ids)] })
    }

    fn save_entries(&mut self, extent: Extent, save: &mut dyn FnMut(Entries) -> Result<()>) -> Result<u64> {
        let changes = self.values.changes(extent);
        for (ids, alive) in [(changes.removed, false), (changes.written, true)] {
            for ids in ids.chunks(PIECE_ROWS) {
                let owners = ids.iter().map(|id| self.values.scope(*id)).collect();
                let values = alive.then(|| self.counts(ids)).into_iter().collect();
                save(Entries { owners, keys: self.values.columns(ids)?, values })?;
            }
        }
        self.values.mark_saved();
        Ok(self.values.len() as u64)
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (values, counts) = columns.split_at(columns.len() - 1);
        self.add(values, counts[0].as_primitive::<Int64Type>().values().iter().copied(), groups)
    }

    fn reset(&mut self, group: u32) {
        let mut id = std::mem::replace(&mut self.heads[group as usize], NONE);
        while id != NONE {
            self.values.remove(id);
            id = std::mem::take(&mut self.members[id as usize]).next;
        }
        self.words.reset(group);
    }

    fn bytes(&self) -> usize {
        self.values.bytes() + heap_bytes(&self.members) + heap_bytes(&self.heads) + self.words.bytes()
    }
}
