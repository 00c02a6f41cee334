//! Finds the matches of one chunk's rows, and emits what they change.
//!
//! Candidates are collected a batch at a time, tested together, and then applied in the order of
//! the chunk. So memory stays bounded however many rows a key has, and a retraction follows its row.

use std::collections::BTreeSet;

use arrow::buffer::NullBuffer;
use fuseline_expr::{Chunk, Fault, Result, RowKind};
use fuseline_plan::{JoinKind, Side};

use super::alone::{Alone, Shown};
use super::pairs::{Halves, PairList, Pairs};
use super::stored::{Arrival, NONE, Stored, Tally};
use crate::Output;

pub struct Probe<'a> {
    kind: JoinKind,
    side: Side,
    chunk: &'a Chunk,
    own: &'a mut Stored,
    other: &'a mut Stored,
    /// For the chunk's rows, and for the other side's.
    alone: [Alone; 2],
    pairs: &'a mut Pairs,
    output: &'a mut dyn Output,
    /// The rows before this one have been emitted alone as they should be.
    settled: usize,
    /// The matches so far of the first row that is not settled.
    found: u64,
    /// Stored rows that have lost their last match. That shows only at the end of the chunk, as the
    /// other half of an update is likely to bring a new one.
    widowed: BTreeSet<u32>,
}

impl<'a> Probe<'a> {
    pub fn new(
        kind: JoinKind,
        side: Side,
        chunk: &'a Chunk,
        [own, other]: [&'a mut Stored; 2],
        pairs: &'a mut Pairs,
        output: &'a mut dyn Output,
    ) -> Self {
        let alone = [side, side.other()].map(|side| Alone::of(kind, side));
        Self { kind, side, chunk, own, other, alone, pairs, output, settled: 0, found: 0, widowed: BTreeSet::new() }
    }

    /// `matchable` rules out the rows with a NULL key.
    pub fn run(mut self, arrivals: &[Arrival], keys: &[u32], matchable: Option<&NullBuffer>) -> Result<()> {
        let mut candidates = PairList::default();
        for (row, (arrival, key)) in arrivals.iter().zip(keys).enumerate() {
            let probes = self.probes(*arrival) && matchable.is_none_or(|mask| mask.is_valid(row));
            let mut id = if probes { self.other.first(*key) } else { NONE };
            while id != NONE {
                candidates.push(row as u32, id);
                if candidates.ids.len() >= self.pairs.batch_size {
                    self.apply(&mut candidates, arrivals, keys)?;
                }
                id = self.other.after(id);
            }
        }
        self.apply(&mut candidates, arrivals, keys)?;
        self.settle(arrivals.len(), arrivals)?;
        for id in std::mem::take(&mut self.widowed) {
            self.show_stored(id, 1, 0)?;
        }
        self.flush()
    }

    /// Whether all that counts is if there is a match, so that equal right rows count as one.
    fn counts_presence(&self) -> bool {
        matches!(self.kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark)
    }

    /// Whether a row must meet the other side. A further copy of a stored row often need not.
    #[inline]
    fn probes(&self, Arrival { before, after, .. }: Arrival) -> bool {
        match self.side {
            _ if before == after => false,
            _ if self.kind.gives_pairs() => true,
            Side::Left => before == 0,
            Side::Right => !self.counts_presence() || before.min(after) == 0,
        }
    }

    fn apply(&mut self, candidates: &mut PairList, arrivals: &[Arrival], keys: &[u32]) -> Result<()> {
        let passed = self.pairs.test(candidates, Halves { side: self.side, chunk: self.chunk, other: self.other })?;
        for (at, (&row, &id)) in candidates.rows.iter().zip(&candidates.ids).enumerate() {
            if passed.as_ref().is_none_or(|passed| passed.value(at)) {
                self.settle(row as usize, arrivals)?;
                self.meet(row, id, keys[row as usize])?;
            }
        }
        candidates.clear();
        Ok(())
    }

    #[inline]
    fn meet(&mut self, row: u32, id: u32, key: u32) -> Result<()> {
        let (change, Tally { copies, matches }) = (self.chunk.kind(row as usize), self.other.tally(id));
        self.found += if self.counts_presence() { 1 } else { copies };
        if self.alone[1] != Alone::Never {
            let now = if change.retracts() { matches.saturating_sub(1) } else { matches + 1 };
            // Matches that have expired are still counted, so a second one must also be stored.
            self.check_single(|| now > 1 && self.has_several_rows(key))?;
            self.other.set_matches(id, now);
            if (matches, now) == (1, 0) {
                self.widowed.insert(id);
            } else if matches > 0 || !self.widowed.remove(&id) {
                self.show_stored(id, matches, now)?;
            }
        }
        if !self.kind.gives_pairs() {
            return Ok(());
        }
        // As in Flink, only an inner join passes updates on as such.
        let change = match change {
            RowKind::UpdateBefore if self.kind != JoinKind::Inner => RowKind::Delete,
            RowKind::UpdateAfter if self.kind != JoinKind::Inner => RowKind::Insert,
            change => change,
        };
        self.emit((row, id), change, Shown { copies, mark: false })
    }

    /// Finishes the chunk's rows before `end`, which have met all their matches.
    #[inline]
    fn settle(&mut self, end: usize, arrivals: &[Arrival]) -> Result<()> {
        let alone = self.alone[0];
        while alone != Alone::Never && self.settled < end {
            let arrival @ Arrival { id, before, after } = arrivals[self.settled];
            let known = self.own.tally(id).matches;
            self.check_single(|| self.found > 1)?;
            let matches = if self.probes(arrival) { std::mem::take(&mut self.found) } else { known };
            self.own.set_matches(id, matches);
            self.show((self.settled as u32, NONE), alone.shown(before, known), alone.shown(after, matches))?;
            self.settled += 1;
        }
        Ok(())
    }

    fn has_several_rows(&self, key: u32) -> bool {
        let (mut id, mut copies) = (self.own.first(key), 0);
        while id != NONE && copies < 2 {
            (copies, id) = (copies + self.own.tally(id).copies, self.own.after(id));
        }
        copies > 1
    }

    #[inline]
    fn check_single(&self, has_two_matches: impl Fn() -> bool) -> Result<()> {
        if self.kind == JoinKind::Single && has_two_matches() {
            return Err(Fault::input("a subquery that stands for one value has more than one row")
                .advise("aggregate its rows, for instance with MAX, or test them with IN or EXISTS"));
        }
        Ok(())
    }

    fn show_stored(&mut self, id: u32, matches_before: u64, matches: u64) -> Result<()> {
        let (alone, copies) = (self.alone[1], self.other.tally(id).copies);
        self.show((NONE, id), alone.shown(copies, matches_before), alone.shown(copies, matches))
    }

    /// Emits the difference between two ways in which a row stands alone.
    fn show(&mut self, pair: (u32, u32), old: Shown, new: Shown) -> Result<()> {
        let staying = if old.mark == new.mark { old.copies.min(new.copies) } else { 0 };
        self.emit(pair, RowKind::Delete, Shown { copies: old.copies - staying, ..old })?;
        self.emit(pair, RowKind::Insert, Shown { copies: new.copies - staying, ..new })
    }

    #[inline]
    fn emit(&mut self, pair: (u32, u32), change: RowKind, Shown { copies, mark }: Shown) -> Result<()> {
        for _ in 0..copies {
            if self.pairs.push(pair, change, mark) {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.pairs.flush(Halves { side: self.side, chunk: self.chunk, other: self.other }, self.output)
    }
}
