//! Gives each distinct key a small number, so that state can be kept in plain vectors.
//!
//! A key lives in a scope, a number of the caller's: the same bytes in two scopes are two keys.
//! That is how one table serves all slices of a window, or the distinct values of all groups.
//!
//! Invariant: an id is stable until it is removed, and removed ids are used again before new ones,
//! so ids stay below the most keys that were ever alive at once.

use std::hash::{BuildHasher, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use foldhash::quality::RandomState;
use fuseline_expr::{Fault, Result, Type};
use hashbrown::HashTable;

use crate::encode::READABLE;
use crate::{EncodedKeys, decode_keys, heap_bytes};

/// The last byte of a slot's text is the length of a short key, or one of the two marks below.
const MARK: usize = READABLE - 1;
const LONG: u8 = 0xfe;
const FREE: u8 = 0xff;

/// A short key lies here, padded with zeros. A long one has its place in the arena here.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Slot {
    text: [u8; READABLE],
    scope: u32,
    hash: u32,
}

pub struct KeyTable {
    types: Vec<DataType>,
    index: HashTable<u32>,
    slots: Vec<Slot>,
    free: Vec<u32>,
    arena: Vec<u8>,
    /// Bytes of the arena whose keys were removed.
    garbage: usize,
    /// Seeded at random, so that no input can be made to collide. No order depends on it.
    hasher: RandomState,
    batch: EncodedKeys,
    copied: Vec<u8>,
}

impl KeyTable {
    pub fn new(types: &[Type]) -> Self {
        Self {
            types: types.iter().map(Type::arrow).collect(),
            index: HashTable::new(),
            slots: Vec::new(),
            free: Vec::new(),
            arena: Vec::new(),
            garbage: 0,
            hasher: RandomState::default(),
            batch: EncodedKeys::default(),
            copied: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// Every id is below this.
    pub fn id_limit(&self) -> usize {
        self.slots.len()
    }

    /// The ids that are in use, in ascending order.
    pub fn ids(&self) -> Vec<u32> {
        (0..).zip(&self.slots).filter(|(_, slot)| slot.text[MARK] != FREE).map(|(id, _)| id).collect()
    }

    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    pub fn bytes(&self) -> usize {
        self.index.allocation_size() + heap_bytes(&self.slots) + heap_bytes(&self.free) + heap_bytes(&self.arena)
    }

    /// Replaces `ids` by each row's id, adding the keys that are new. Without `scopes`, all are in scope 0.
    pub fn intern(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        scopes: Option<&[u32]>,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.check_room(rows)?;
        let mut batch = std::mem::take(&mut self.batch);
        batch.encode(columns, rows);
        ids.clear();
        ids.extend((0..rows).map(|row| self.find_or_add(batch.padded(row), scopes.map_or(0, |scopes| scopes[row]))));
        self.batch = batch;
        Ok(())
    }

    /// The ids that the same keys have in another scope, where they are added if they are new.
    pub fn intern_copies(&mut self, ids: &[u32], scope: u32) -> Result<Vec<u32>> {
        self.check_room(ids.len())?;
        let mut copied = std::mem::take(&mut self.copied);
        let copy = |id: &u32| {
            copied.clear();
            copied.extend_from_slice(self.slots[*id as usize].key(&self.arena));
            let length = copied.len();
            copied.extend_from_slice(&[0; READABLE]);
            self.find_or_add((length, &copied), scope)
        };
        let copies = ids.iter().map(copy).collect();
        self.copied = copied;
        Ok(copies)
    }

    /// The keys of `ids`, as columns.
    pub fn columns(&self, ids: &[u32]) -> Result<Vec<ArrayRef>> {
        decode_keys(ids.iter().map(|id| self.slots[*id as usize].key(&self.arena)).collect(), &self.types)
    }

    pub fn scope(&self, id: u32) -> u32 {
        self.slots[id as usize].scope
    }

    /// Frees an id. One that is already free is left alone.
    pub fn remove(&mut self, id: u32) {
        let slot = &mut self.slots[id as usize];
        let Ok(entry) = self.index.find_entry(spread(slot.hash), |other| *other == id) else { return };
        entry.remove();
        if slot.text[MARK] == LONG {
            self.garbage += slot.key(&self.arena).len();
        }
        slot.text[MARK] = FREE;
        self.free.push(id);
        // Compacting visits every slot, so it waits until the garbage has paid for that too.
        if self.garbage > self.arena.len() / 2 + self.slots.len() {
            self.compact();
        }
    }

    /// Removes every key, and keeps the memory for the next ones.
    pub fn clear(&mut self) {
        self.index.clear();
        self.slots.clear();
        self.free.clear();
        self.arena.clear();
        self.garbage = 0;
    }

    fn check_room(&self, more: usize) -> Result<()> {
        if self.len() + more < u32::MAX as usize {
            return Ok(());
        }
        Err(Fault::input("one subtask holds more than 4,294,967,294 keys").advise("raise the parallelism"))
    }

    #[inline]
    fn find_or_add(&mut self, (length, padded): (usize, &[u8]), scope: u32) -> u32 {
        if length > MARK {
            return self.find_or_add_long(&padded[..length], scope);
        }
        let mut text = [0; READABLE];
        for (at, byte) in text.iter_mut().enumerate() {
            *byte = padded[..READABLE][at] & MASKS[length][at];
        }
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(u128::from(word(&text, 0)) << 64 | u128::from(word(&text, 1)));
        hasher.write_u64(word(&text, 2));
        hasher.write_u32(scope);
        let hash = hasher.finish() as u32;
        let same = |id: &u32| {
            let slot = &self.slots[*id as usize];
            let last = word(&text, 2) | (length as u64) << 56;
            slot.text[..16] == text[..16] && word(&slot.text, 2) == last && slot.scope == scope
        };
        if let Some(id) = self.index.find(spread(hash), same) {
            return *id;
        }
        text[MARK] = length as u8;
        self.add(Slot { text, scope, hash })
    }

    fn find_or_add_long(&mut self, key: &[u8], scope: u32) -> u32 {
        let hash = self.hasher.hash_one((key, scope)) as u32;
        let same = |id: &u32| {
            let slot = &self.slots[*id as usize];
            slot.hash == hash && slot.scope == scope && slot.key(&self.arena) == key
        };
        if let Some(id) = self.index.find(spread(hash), same) {
            return *id;
        }
        let text = store(key, &mut self.arena);
        self.add(Slot { text, scope, hash })
    }

    fn add(&mut self, slot: Slot) -> u32 {
        let id = self.free.pop().unwrap_or(self.slots.len() as u32);
        match self.slots.get_mut(id as usize) {
            Some(reused) => *reused = slot,
            None => self.slots.push(slot),
        }
        self.index.insert_unique(spread(slot.hash), id, |id| spread(self.slots[*id as usize].hash));
        id
    }

    fn compact(&mut self) {
        let mut arena = Vec::with_capacity(self.arena.len() - self.garbage);
        for slot in self.slots.iter_mut().filter(|slot| slot.text[MARK] == LONG) {
            slot.text = store(slot.key(&self.arena), &mut arena);
        }
        (self.arena, self.garbage) = (arena, 0);
    }
}

impl Slot {
    fn key<'a>(&'a self, arena: &'a [u8]) -> &'a [u8] {
        match self.text[MARK] {
            LONG => &arena[word(&self.text, 0) as usize..][..word(&self.text, 1) as usize],
            length => &self.text[..usize::from(length)],
        }
    }
}

/// `MASKS[n]` keeps the first `n` bytes.
static MASKS: [[u8; READABLE]; READABLE] = {
    let mut masks = [[0; READABLE]; READABLE];
    let mut length = 1;
    while length < READABLE {
        masks[length] = masks[length - 1];
        masks[length][length - 1] = 0xff;
        length += 1;
    }
    masks
};

/// Puts a long key in the arena, and gives the text of its slot.
fn store(key: &[u8], arena: &mut Vec<u8>) -> [u8; READABLE] {
    let mut text = [LONG; READABLE];
    text[..8].copy_from_slice(&(arena.len() as u64).to_le_bytes());
    text[8..16].copy_from_slice(&(key.len() as u64).to_le_bytes());
    arena.extend_from_slice(key);
    text
}

#[inline]
fn word(text: &[u8; READABLE], at: usize) -> u64 {
    u64::from_le_bytes(text.as_chunks().0[at])
}

/// The index takes the bucket from a hash's lowest bits and the tag from its highest.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
