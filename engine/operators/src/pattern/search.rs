//! The matches of one key that are under way, and the rule for which complete ones are emitted.
//!
//! A complete match waits until no match that began before it is still under way. Emitting it then
//! discards every other that began before the row to which the search skips.

use std::collections::VecDeque;

use fuseline_expr::{Fault, Result};
use fuseline_plan::{Pattern, Skip};

#[derive(Clone)]
pub struct Match {
    /// The variable that took its last row, and how many rows that has taken.
    pub variable: u32,
    pub taken: u32,
    /// The number of its first row among the key's, and that row's time.
    pub start: i64,
    pub start_time: i64,
    /// The row to which the search skips after it, once that is known.
    pub resume: Option<i64>,
    /// Encoded as keys are.
    pub registers: Box<[u8]>,
}

#[derive(Default)]
pub struct Search {
    /// The number of the key's next row.
    pub next_row: i64,
    /// By start, and then by preference.
    pub partial: Vec<Match>,
    /// By start.
    pub complete: VecDeque<Match>,
}

impl Match {
    pub fn beginning(row: i64, time: i64, registers: Box<[u8]>) -> Self {
        Self { variable: 0, taken: 0, start: row, start_time: time, resume: None, registers }
    }

    /// This match after `variable` has taken the row with this number.
    pub fn extended(&self, variable: usize, row: i64, registers: Box<[u8]>, skip: Skip) -> Self {
        let taken = if variable as u32 == self.variable { self.taken.saturating_add(1) } else { 1 };
        let resume = match skip {
            Skip::ToNextRow => Some(self.start + 1),
            Skip::PastLastRow => Some(row + 1),
            Skip::ToFirst(target) if target == variable => self.resume.or(Some(row)),
            Skip::ToLast(target) if target == variable => Some(row),
            Skip::ToFirst(_) | Skip::ToLast(_) => self.resume,
        };
        Self { variable: variable as u32, taken, resume, registers, ..*self }
    }

    pub fn is_complete(&self, pattern: &Pattern) -> bool {
        let (own, later) = pattern.variables[self.variable as usize..].split_at(1);
        self.taken >= own[0].repeat.least && later.iter().all(|variable| variable.repeat.least == 0)
    }
}

impl Search {
    pub fn is_idle(&self) -> bool {
        self.partial.is_empty() && self.complete.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.partial.iter().chain(&self.complete).map(|each| size_of::<Match>() + each.registers.len()).sum()
    }

    /// Takes a match that is over or goes on. They must come by start, and then by preference.
    pub fn add(&mut self, found: Match, pattern: &Pattern) {
        let at = self.complete.partition_point(|other| other.start < found.start);
        // Of all that began at one row, only the first to be complete can ever be emitted.
        if self.complete.get(at).is_some_and(|other| other.start == found.start) {
            return;
        }
        if found.is_complete(pattern) {
            while self.partial.pop_if(|other| other.start == found.start).is_some() {}
            self.complete.insert(at, found);
        } else {
            self.partial.push(found);
        }
    }

    /// Gives up the matches that began at this time or before.
    pub fn expire(&mut self, time: i64) {
        self.partial.drain(..self.partial.partition_point(|each| each.start_time <= time));
    }

    pub fn next_to_emit(&mut self, pattern: &Pattern) -> Result<Option<Match>> {
        let earliest = self.partial.first().map_or(i64::MAX, |each| each.start);
        let Some(found) = self.complete.pop_front_if(|found| found.start < earliest) else { return Ok(None) };
        let resume = found.resume.filter(|resume| *resume > found.start).ok_or_else(|| cannot_skip(&found, pattern))?;
        self.partial.drain(..self.partial.partition_point(|each| each.start < resume));
        self.complete.drain(..self.complete.partition_point(|each| each.start < resume));
        Ok(Some(found))
    }
}

fn cannot_skip(found: &Match, pattern: &Pattern) -> Fault {
    let (Skip::ToFirst(target) | Skip::ToLast(target)) = pattern.skip else {
        return Fault::internal("a match has no end");
    };
    let reason = if found.resume.is_some() {
        "that is the first row of the match, which would be found for ever"
    } else {
        "it has no row in the match"
    };
    Fault::input(format!("AFTER MATCH cannot skip to `{}`: {reason}", pattern.variables[target].name))
        .advise("skip to another variable, or write SKIP TO NEXT ROW or SKIP PAST LAST ROW")
}
