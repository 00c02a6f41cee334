//! Which ids of a key table have changed since its last snapshot.

use arrow::array::ArrayRef;
use arrow::util::bit_iterator::BitIndexU32Iterator;
use arrow::util::bit_util::{get_bit, set_bit, unset_bit};
use fuseline_expr::Result;

use crate::{PIECE_ROWS, StateTable, heap_bytes};

/// What a snapshot must say about a key table, by id.
#[derive(Debug, Default)]
pub struct Changes {
    /// The keys to write, in ascending order.
    pub written: Vec<u32>,
    /// The keys that need a tombstone.
    pub removed: Vec<u32>,
}

/// Gives the key columns of some ids, and is told whether they are tombstones.
pub type KeysOf<'a> = &'a dyn Fn(&[u32], bool) -> Result<Vec<ArrayRef>>;
/// Gives the named values of some ids.
pub type ValuesOf<'a> = &'a dyn Fn(&[u32]) -> Result<Vec<(String, ArrayRef)>>;

impl Changes {
    /// The changes as pieces of a table, in which the first `hashed` keys decide the key group.
    pub fn tables(&self, name: &str, hashed: usize, keys: KeysOf, values: ValuesOf) -> Result<Vec<StateTable>> {
        let removed = |ids: &[u32]| Ok(StateTable::tombstones(name, ids.len(), keys(ids, true)?, hashed));
        let written = |ids: &[u32]| Ok(StateTable::keyed(name, ids.len(), keys(ids, false)?, hashed, values(ids)?));
        self.removed.chunks(PIECE_ROWS).map(removed).chain(self.written.chunks(PIECE_ROWS).map(written)).collect()
    }
}

/// Two bits for each id, so that marking stays in the cache and a scan of millions takes no time.
#[derive(Default)]
pub(crate) struct Tracking {
    changed: Vec<u8>,
    /// The keys that the snapshots so far hold. Only those need a tombstone.
    saved: Vec<u8>,
    pub removed: Vec<u32>,
}

impl Tracking {
    pub fn touch(&mut self, ids: &[u32], id_limit: usize) {
        self.changed.resize(id_limit.div_ceil(8), 0);
        self.saved.resize(self.changed.len(), 0);
        ids.iter().for_each(|id| set_bit(&mut self.changed, *id as usize));
    }

    /// Says whether the key needs a tombstone.
    pub fn remove(&mut self, id: u32) -> bool {
        let saved = get_bit(&self.saved, id as usize);
        unset_bit(&mut self.changed, id as usize);
        unset_bit(&mut self.saved, id as usize);
        self.removed.extend(saved.then_some(id));
        saved
    }

    pub fn changes(&self) -> Changes {
        let written = BitIndexU32Iterator::new(&self.changed, 0, self.changed.len() * 8).collect();
        Changes { written, removed: self.removed.clone() }
    }

    pub fn mark_saved(&mut self) {
        self.saved.iter_mut().zip(&mut self.changed).for_each(|(saved, changed)| *saved |= std::mem::take(changed));
    }

    pub fn bytes(&self) -> usize {
        heap_bytes(&self.changed) + heap_bytes(&self.saved) + heap_bytes(&self.removed)
    }
}
