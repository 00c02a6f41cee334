//! Finds ids by hash. Unlike a general hash table, it can say where a search will start, so a batch
//! can have those places fetched from memory before it needs them.
//!
//! Invariant: between an entry's home and its place, no place is empty; and some place always is.

use crate::heap_bytes;

const EMPTY: u32 = u32::MAX;
const FEWEST_PLACES: usize = 16;

/// With the hash beside the id, growing reads no key, and a search hardly ever reads a wrong one.
#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    id: u32,
}

const VACANT: Entry = Entry { hash: 0, id: EMPTY };

pub struct KeyIndex {
    /// A power of two of them, at most half of which are taken.
    places: Vec<Entry>,
    len: usize,
}

impl KeyIndex {
    pub fn new() -> Self {
        Self { places: vec![VACANT; FEWEST_PLACES], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        heap_bytes(&self.places)
    }

    /// Homes are in the order of hashes, so growing reads and writes from front to back.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.places.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        (place + 1) & (self.places.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        prefetch(&self.places, self.home(hash));
    }

    /// The id that a search is likely to look at first. It may be any number.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> u32 {
        let entry = self.places[self.home(hash)];
        std::hint::select_unpredictable(entry.hash == hash, entry.id, 0)
    }

    /// The id that `is_wanted`, or else the place for [`Self::insert`].
    #[inline(always)]
    pub fn find(&self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut place = self.home(hash);
        loop {
            match self.places[place] {
                Entry { id: EMPTY, .. } => return Err(place),
                entry if entry.hash == hash && is_wanted(entry.id) => return Ok(entry.id),
                _ => place = self.after(place),
            }
        }
    }

    #[inline]
    pub fn insert(&mut self, place: usize, hash: u32, id: u32) {
        self.places[place] = Entry { hash, id };
        self.len += 1;
        // A hash has no bits for more places than these.
        if 2 * self.len > self.places.len() && self.places.len() <= u32::MAX as usize {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let places = vec![VACANT; 2 * self.places.len()];
        for entry in std::mem::replace(&mut self.places, places).into_iter().filter(|entry| entry.id != EMPTY) {
            if let Err(place) = self.find(entry.hash, |_| false) {
                self.places[place] = entry;
            }
        }
    }

    /// Says whether the id was there.
    pub fn remove(&mut self, hash: u32, id: u32) -> bool {
        let mut hole = self.home(hash);
        while self.places[hole].id != id {
            if self.places[hole].id == EMPTY {
                return false;
            }
            hole = self.after(hole);
        }
        // Each later entry that the hole would cut off from its home moves into it.
        let (mut place, mask) = (self.after(hole), self.places.len() - 1);
        while self.places[place].id != EMPTY {
            let entry = self.places[place];
            if place.wrapping_sub(self.home(entry.hash)) & mask >= place.wrapping_sub(hole) & mask {
                (self.places[hole], hole) = (entry, place);
            }
            place = self.after(place);
        }
        self.places[hole] = VACANT;
        self.len -= 1;
        true
    }

    /// Keeps room for as many ids as there were, so that clearing costs no more than filling did.
    pub fn clear(&mut self) {
        self.places.truncate((4 * self.len).next_power_of_two().max(FEWEST_PLACES));
        self.places.fill(VACANT);
        self.len = 0;
    }
}

/// Asks the processor for an item that is needed soon. Any position will do.
#[inline(always)]
pub fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, which reads nothing and accepts any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}
