//! Finds a key's rows by their time, and the rows of all keys that are due.
//!
//! Most keys have few rows, which are a list that costs no allocation. The rows of a crowded key are
//! in a tree, so that no search grows with them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::ops::RangeInclusive;

use fuseline_state::heap_bytes;

use crate::join::stored::NONE;

const LONGEST_LIST: u32 = 16;
/// The first row of a key whose rows are in the tree.
const CROWDED: u32 = NONE - 1;
/// What a row takes in the tree, whose nodes are about two thirds full.
const TREE_BYTES: usize = 48;

/// A row's time, its number in the order of arrival, and its id.
type Moment = (i64, i64, u32);

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub time: i64,
    pub number: i64,
    /// [`NONE`] for a row that is found only when it is due.
    pub key: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Line {
    newest: u32,
    rows: u32,
}

const EMPTY: Line = Line { newest: NONE, rows: 0 };

#[derive(Default)]
pub struct Timelines {
    /// By row.
    places: Vec<Place>,
    /// By key.
    lines: Vec<Line>,
    crowded: BTreeSet<(u32, Moment)>,
    /// The rows that have not been due yet: those that came in the order of time, and the others.
    punctual: VecDeque<Moment>,
    stragglers: BinaryHeap<Reverse<Moment>>,
}

impl Timelines {
    pub fn bytes(&self) -> usize {
        let agenda = (self.punctual.capacity() + self.stragglers.capacity()) * size_of::<Moment>();
        heap_bytes(&self.places) + heap_bytes(&self.lines) + self.crowded.len() * TREE_BYTES + agenda
    }

    #[inline]
    pub fn place(&self, id: u32) -> Place {
        self.places[id as usize]
    }

    pub fn has_rows(&self, key: u32) -> bool {
        self.line(key).rows > 0
    }

    #[inline]
    fn line(&self, key: u32) -> Line {
        self.lines.get(key as usize).copied().unwrap_or(EMPTY)
    }

    #[inline]
    fn moment(&self, id: u32) -> Moment {
        let Place { time, number, .. } = self.place(id);
        (time, number, id)
    }

    /// A key's rows from the newest, unless it is crowded.
    #[inline]
    fn list(&self, line: Line) -> impl Iterator<Item = u32> {
        let listed = |id: u32| (id < CROWDED).then_some(id);
        std::iter::successors(listed(line.newest), move |id| listed(self.place(*id).next))
    }

    fn tree(&self, key: u32, times: RangeInclusive<i64>) -> impl DoubleEndedIterator<Item = u32> {
        let (from, to) = times.into_inner();
        self.crowded.range((key, (from, i64::MIN, 0))..=(key, (to, i64::MAX, NONE))).map(|(_, (.., id))| *id)
    }

    #[inline]
    pub fn insert(&mut self, id: u32, key: u32, time: i64, number: i64) {
        if self.places.len() <= id as usize {
            self.places.resize(id as usize + 1, Place::default());
        }
        let line = self.line(key);
        self.places[id as usize] = Place { time, number, key, next: line.newest };
        if self.punctual.back().is_none_or(|(last, ..)| *last <= time) {
            self.punctual.push_back((time, number, id));
        } else {
            self.stragglers.push(Reverse((time, number, id)));
        }
        if key == NONE {
            return;
        }
        if self.lines.len() <= key as usize {
            self.lines.resize(key as usize + 1, EMPTY);
        }
        let is_crowded = line.newest == CROWDED || line.rows == LONGEST_LIST;
        if is_crowded {
            let listed: Vec<_> = self.list(line).map(|id| (key, self.moment(id))).collect();
            self.crowded.extend(listed);
            self.crowded.insert((key, (time, number, id)));
        }
        self.lines[key as usize] = Line { newest: if is_crowded { CROWDED } else { id }, rows: line.rows + 1 };
    }

    /// Takes out a row that has been due.
    pub fn remove(&mut self, id: u32) {
        let Place { key, next, .. } = self.place(id);
        if key == NONE {
            return;
        }
        let mut line = self.line(key);
        if line.newest == CROWDED {
            self.crowded.remove(&(key, self.moment(id)));
        } else if line.newest == id {
            line.newest = next;
        } else {
            let newer = self.list(line).find(|other| self.place(*other).next == id);
            newer.into_iter().for_each(|newer| self.places[newer as usize].next = next);
        }
        line.rows -= 1;
        self.lines[key as usize] = if line.rows == 0 { EMPTY } else { line };
    }

    /// Fills the empty `found` with at most `most` of a key's rows in a range of time.
    #[inline]
    pub fn between(&self, key: u32, times: RangeInclusive<i64>, most: usize, found: &mut Vec<u32>) {
        let line = self.line(key);
        if line.newest != CROWDED {
            found.extend(self.list(line).filter(|id| times.contains(&self.place(*id).time)).take(most));
            found.reverse();
        } else if !times.is_empty() {
            found.extend(self.tree(key, times).take(most));
        }
    }

    /// A key's last row up to `time`.
    #[inline]
    pub fn latest(&self, key: u32, time: i64) -> Option<u32> {
        match self.line(key) {
            Line { newest: CROWDED, .. } => self.tree(key, i64::MIN..=time).next_back(),
            line => self.list(line).map(|id| self.moment(id)).filter(|(at, ..)| *at <= time).max().map(|(.., id)| id),
        }
    }

    fn next(&self) -> Option<Moment> {
        self.punctual.front().into_iter().chain(self.stragglers.peek().map(|Reverse(moment)| moment)).min().copied()
    }

    /// The least time of the rows that have not been due.
    pub fn next_time(&self) -> Option<i64> {
        self.next().map(|(time, ..)| time)
    }

    /// The rows up to `time` that have not been due before, in order. They stay until they are removed.
    pub fn take_due(&mut self, time: i64) -> Vec<u32> {
        let mut due = Vec::new();
        while let Some(next @ (.., id)) = self.next().filter(|(at, ..)| *at <= time) {
            if self.punctual.front() == Some(&next) {
                self.punctual.pop_front();
            } else {
                self.stragglers.pop();
            }
            due.push(id);
        }
        due
    }
}
