//! Where the sessions of each key begin and end.
//!
//! Invariants: a key's listed sessions do not touch each other. Every session has one timer, which
//! is at or before its end and is only moved when it comes due, so extending a session is one store.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use fuseline_state::heap_bytes;

pub const NONE: u32 = u32::MAX;

/// About what a session costs in the tree.
const LISTED_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub struct Session {
    pub start: i64,
    pub end: i64,
    pub key: u32,
    /// Where its results are; [`NONE`] until the operator says.
    pub group: u32,
    /// The session that it has become a part of, or [`NONE`].
    pub absorbed_by: u32,
}

#[derive(Clone, Copy)]
struct Key {
    /// The listed session that starts last, which most rows belong to.
    latest: u32,
    sessions: u32,
}

#[derive(Default)]
pub struct Sessions {
    pub all: Vec<Session>,
    free: Vec<u32>,
    keys: Vec<Key>,
    /// The sessions that rows can join, by key and start.
    listed: BTreeMap<(u32, i64), u32>,
    timers: BinaryHeap<Reverse<(i64, u32)>>,
    /// The sessions that were absorbed since [`Self::take_absorbed`], in that order.
    absorbed: Vec<u32>,
}

impl Sessions {
    pub fn grow(&mut self, key_limit: usize) {
        self.keys.resize(self.keys.len().max(key_limit), Key { latest: NONE, sessions: 0 });
    }

    /// The session of a row that lasts from `start` to `end`; [`NONE`] if that has closed. Of two
    /// sessions that the row joins, the one of greater `weight` absorbs the other.
    #[inline]
    pub fn place(&mut self, key: u32, (start, end): (i64, i64), watermark: i64, weight: impl Fn(u32) -> i64) -> u32 {
        let latest = self.keys[key as usize].latest;
        if let Some(session) = self.all.get_mut(latest as usize)
            && (session.start..=session.end).contains(&start)
            && watermark < session.end - 1
        {
            session.end = session.end.max(end);
            return latest;
        }
        let (mut joined, mut bounds) = (NONE, (start, end));
        while let Some(id) = self.touching(key, start, end) {
            let session = self.all[id as usize];
            self.listed.remove(&(key, session.start));
            // One that has closed for this row waits, unlisted, for the operator's watermark.
            if watermark < session.end - 1 {
                bounds = (bounds.0.min(session.start), bounds.1.max(session.end));
                joined = match self.all.get(joined as usize) {
                    Some(other) if weight(other.group) >= weight(session.group) => self.absorb(id, joined),
                    Some(_) => self.absorb(joined, id),
                    None => id,
                };
            }
        }
        if joined == NONE && watermark < end - 1 {
            joined = self.add(key, start, end);
        }
        if let Some(session) = self.all.get_mut(joined as usize) {
            (session.start, session.end) = bounds;
            self.listed.insert((key, bounds.0), joined);
        }
        self.note_latest(key);
        joined
    }

    /// Takes back a saved session. Of those that touch, only the first to be restored is listed.
    pub fn restore(&mut self, key: u32, start: i64, end: i64) -> u32 {
        let id = self.add(key, start, end);
        if self.touching(key, start, end).is_none() {
            self.listed.insert((key, start), id);
            self.note_latest(key);
        }
        id
    }

    /// The sessions that were absorbed, each of which now names one that was not.
    pub fn take_absorbed(&mut self) -> Vec<u32> {
        let absorbed = std::mem::take(&mut self.absorbed);
        for id in absorbed.iter().rev() {
            self.all[*id as usize].absorbed_by = self.survivor(self.all[*id as usize].absorbed_by);
        }
        absorbed
    }

    #[inline]
    pub fn survivor(&self, id: u32) -> u32 {
        Some(self.all[id as usize].absorbed_by).filter(|other| *other != NONE).unwrap_or(id)
    }

    /// No session ends before this.
    pub fn next_end(&self) -> Option<i64> {
        self.timers.peek().map(|Reverse((end, _))| *end)
    }

    /// Takes out the earliest session whose last millisecond the watermark has reached.
    pub fn pop_closed(&mut self, watermark: i64) -> Option<Session> {
        while self.next_end()? - 1 <= watermark {
            let Reverse((due, id)) = self.timers.pop()?;
            let session = self.all[id as usize];
            if session.absorbed_by == NONE && session.end > due {
                self.timers.push(Reverse((session.end, id)));
                continue;
            }
            self.free.push(id);
            if session.absorbed_by == NONE {
                if self.listed.get(&(session.key, session.start)) == Some(&id) {
                    self.listed.remove(&(session.key, session.start));
                }
                let key = &mut self.keys[session.key as usize];
                *key = Key { latest: if key.latest == id { NONE } else { key.latest }, sessions: key.sessions - 1 };
                return Some(session);
            }
        }
        None
    }

    pub fn has_any(&self, key: u32) -> bool {
        self.keys[key as usize].sessions > 0
    }

    pub fn bytes(&self) -> usize {
        let timers = self.timers.capacity() * size_of::<(i64, u32)>();
        heap_bytes(&self.all)
            + heap_bytes(&self.free)
            + heap_bytes(&self.keys)
            + timers
            + self.listed.len() * LISTED_BYTES
    }

    /// The last listed session of a key that has a moment from `start` to `end`, both included.
    fn touching(&self, key: u32, start: i64, end: i64) -> Option<u32> {
        let (_, id) = self.listed.range((key, i64::MIN)..=(key, end)).next_back()?;
        (self.all[*id as usize].end >= start).then_some(*id)
    }

    fn note_latest(&mut self, key: u32) {
        self.keys[key as usize].latest = self.touching(key, i64::MIN, i64::MAX).unwrap_or(NONE);
    }

    fn add(&mut self, key: u32, start: i64, end: i64) -> u32 {
        let session = Session { start, end, key, group: NONE, absorbed_by: NONE };
        let id = self.free.pop().unwrap_or(self.all.len() as u32);
        match self.all.get_mut(id as usize) {
            Some(reused) => *reused = session,
            None => self.all.push(session),
        }
        self.keys[key as usize].sessions += 1;
        self.timers.push(Reverse((end, id)));
        id
    }

    fn absorb(&mut self, id: u32, survivor: u32) -> u32 {
        let session = &mut self.all[id as usize];
        session.absorbed_by = survivor;
        self.keys[session.key as usize].sessions -= 1;
        self.absorbed.push(id);
        survivor
    }
}
