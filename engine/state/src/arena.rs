//! Runs of bytes, end to end in blocks. Growing moves nothing, so each byte is written once.

/// Blocks grow from the one size to the other, so that a small state stays small.
const FIRST_BLOCK_BYTES: usize = 1 << 10;
const BLOCK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Place {
    block: u32,
    start: u32,
    pub length: u32,
}

impl Place {
    /// Holds no bytes, and is not that of any run.
    pub const NOWHERE: Self = Self { block: u32::MAX, start: 0, length: 0 };

    pub fn is_nowhere(self) -> bool {
        self.block == Self::NOWHERE.block
    }
}

#[derive(Default)]
pub struct Arena {
    blocks: Vec<Vec<u8>>,
    filled: usize,
}

impl Arena {
    /// The bytes that are filled. The system gives the rest no pages until then.
    pub fn bytes(&self) -> usize {
        self.filled
    }

    /// `bytes` must be shorter than 4 GiB.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Place {
        if self.blocks.last().is_none_or(|last| last.capacity() - last.len() < bytes.len()) {
            self.blocks.push(Vec::with_capacity(self.filled.clamp(FIRST_BLOCK_BYTES, BLOCK_BYTES).max(bytes.len())));
        }
        let block = self.blocks.len() - 1;
        let start = self.blocks[block].len();
        self.blocks[block].extend_from_slice(bytes);
        self.filled += bytes.len();
        Place { block: block as u32, start: start as u32, length: bytes.len() as u32 }
    }

    #[inline]
    pub fn get(&self, place: Place) -> &[u8] {
        self.blocks
            .get(place.block as usize)
            .map_or(&[], |block| &block[place.start as usize..][..place.length as usize])
    }
}
