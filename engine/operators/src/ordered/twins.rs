//! Finds a stored row by its contents, which is all that its retraction has.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use fuseline_state::heap_bytes;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Equal rows are chained, so that any number of them take one place in the table.
#[derive(Default)]
pub struct Twins {
    /// The latest of each chain, and its hash.
    latest: HashTable<(u32, u32)>,
    /// For each row, the equal one before it, or itself.
    earlier: Vec<u32>,
    hasher: RandomState,
}

impl Twins {
    pub fn bytes(&self) -> usize {
        self.latest.allocation_size() + heap_bytes(&self.earlier)
    }

    pub fn add<'a>(&mut self, id: u32, contents: impl Fn(u32) -> &'a [u8]) {
        let row = contents(id);
        let hash = self.hasher.hash_one(row) as u32;
        self.earlier.resize(self.earlier.len().max(id as usize + 1), 0);
        let same = |(other, known): &(u32, u32)| *known == hash && contents(*other) == row;
        self.earlier[id as usize] = match self.latest.entry(spread(hash), same, |(_, hash)| spread(*hash)) {
            Entry::Occupied(mut chain) => std::mem::replace(&mut chain.get_mut().0, id),
            Entry::Vacant(room) => room.insert((id, hash)).get().0,
        };
    }

    /// Forgets the latest row that equals `row`, and gives it.
    pub fn take<'a>(&mut self, row: &[u8], contents: impl Fn(u32) -> &'a [u8]) -> Option<u32> {
        let hash = self.hasher.hash_one(row) as u32;
        let same = |(other, known): &(u32, u32)| *known == hash && contents(*other) == row;
        let mut chain = self.latest.find_entry(spread(hash), same).ok()?;
        let id = chain.get().0;
        match self.earlier[id as usize] {
            earlier if earlier == id => _ = chain.remove(),
            earlier => chain.get_mut().0 = earlier,
        }
        Some(id)
    }
}

/// The table takes the bucket from a hash's lowest bits and the tag from its highest.
fn spread(hash: u32) -> u64 {
    u64::from(hash) * (1 << 32 | 1)
}
