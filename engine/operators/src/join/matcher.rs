//! Pairs a chunk's rows with partners, for the joins that never take a result back.
//!
//! Candidates are tested a batch at a time, and results keep the order of the chunk.

use fuseline_expr::{Chunk, Result};
use fuseline_plan::{Join, JoinKind, JoinTime, Side};

use super::alone::Alone;
use super::pairs::{Halves, PairList, Pairs, Partners};
use super::stored::NONE;
use crate::{Environment, Output};

pub struct Matcher {
    kind: JoinKind,
    /// Whether a row's first candidate says all there is to know.
    one_is_enough: bool,
    /// How far the result's watermark is behind the input's.
    delay: i64,
    pairs: Pairs,
    candidates: PairList,
    found: Vec<u32>,
    /// For each result that is not yet emitted, the watermark that it counts as having met.
    met: Vec<i64>,
    /// For each row of the last chunk, whether it found a match.
    pub matched: Vec<bool>,
}

/// One chunk on its way through a [`Matcher`].
pub struct Meeting<'a, P> {
    pub side: Side,
    pub chunk: &'a Chunk,
    pub partners: &'a P,
    /// When a row of the chunk is emitted without a partner.
    pub alone: Alone,
    pub output: &'a mut dyn Output,
}

impl<'a, P: Partners> Meeting<'a, P> {
    fn halves(&self) -> Halves<'a> {
        Halves { side: self.side, chunk: self.chunk, other: self.partners }
    }
}

impl Matcher {
    pub fn new(plan: &Join, left_width: usize, environment: &Environment) -> Result<Self> {
        Ok(Self {
            kind: plan.kind,
            one_is_enough: !plan.kind.gives_pairs() && plan.condition.is_none(),
            delay: if let Some(JoinTime::Interval(interval)) = plan.time { interval.delay() } else { 0 },
            pairs: Pairs::new(plan, left_width, environment)?,
            candidates: PairList::default(),
            found: Vec::new(),
            met: Vec::new(),
            matched: Vec::new(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.pairs.bytes()
    }

    /// The most candidates that a row needs.
    pub fn most_candidates(&self) -> usize {
        if self.one_is_enough { 1 } else { usize::MAX }
    }

    /// `find` lists the ids of a row's candidates.
    pub fn run<P: Partners>(
        &mut self,
        mut meeting: Meeting<P>,
        mut find: impl FnMut(usize, &mut Vec<u32>),
    ) -> Result<()> {
        self.matched.clear();
        self.matched.resize(meeting.chunk.rows, false);
        let (mut found, mut settled) = (std::mem::take(&mut self.found), 0);
        for row in 0..meeting.chunk.rows {
            found.clear();
            find(row, &mut found);
            for &id in &found {
                self.candidates.push(row as u32, id);
                if self.candidates.ids.len() >= self.pairs.batch_size {
                    self.apply(&mut meeting, &mut settled)?;
                }
            }
        }
        self.found = found;
        self.apply(&mut meeting, &mut settled)?;
        self.settle(meeting.chunk.rows, &mut meeting, &mut settled)?;
        self.flush(&mut meeting)
    }

    fn apply<P: Partners>(&mut self, meeting: &mut Meeting<P>, settled: &mut usize) -> Result<()> {
        let passed = self.pairs.test(&self.candidates, meeting.halves())?;
        for at in (0..self.candidates.ids.len()).filter(|at| passed.as_ref().is_none_or(|passed| passed.value(*at))) {
            let (row, id) = (self.candidates.rows[at], self.candidates.ids[at]);
            self.settle(row as usize, meeting, settled)?;
            self.matched[row as usize] = true;
            if self.kind.keeps_unmatched(meeting.side.other()) {
                meeting.partners.note_match(id);
            }
            if self.kind.gives_pairs() {
                self.emit((row, id), false, meeting)?;
            }
        }
        self.candidates.clear();
        Ok(())
    }

    /// Finishes the rows from `settled` to before `end`, which have met all their candidates.
    #[inline]
    fn settle<P: Partners>(&mut self, end: usize, meeting: &mut Meeting<P>, settled: &mut usize) -> Result<()> {
        while meeting.alone != Alone::Never && *settled < end {
            let shown = meeting.alone.shown(1, self.matched[*settled].into());
            if shown.copies > 0 {
                self.emit((*settled as u32, NONE), shown.mark, meeting)?;
            }
            *settled += 1;
        }
        Ok(())
    }

    #[inline]
    fn emit<P: Partners>(&mut self, (row, id): (u32, u32), mark: bool, meeting: &mut Meeting<P>) -> Result<()> {
        let own = meeting.chunk.watermarks.as_ref().map_or(i64::MIN, |met| met[row as usize]);
        let partner = if id == NONE { i64::MIN } else { meeting.partners.met(id) };
        self.met.push(own.max(partner).saturating_sub(self.delay));
        if self.pairs.push((row, id), meeting.chunk.kind(row as usize), mark) { self.flush(meeting) } else { Ok(()) }
    }

    fn flush<P: Partners>(&mut self, meeting: &mut Meeting<P>) -> Result<()> {
        let Some(chunk) = self.pairs.take(meeting.halves())? else { return Ok(()) };
        let watermarks = self.met.iter().any(|met| *met > i64::MIN).then(|| self.met.clone().into());
        self.met.clear();
        meeting.output.chunk(Chunk { watermarks, ..chunk })
    }
}
