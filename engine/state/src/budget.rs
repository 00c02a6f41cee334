//! A slot's share of memory, and what each operator has taken of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fuseline_expr::{Fault, Result};

/// Shared by the operators of one slot. Clones draw on the same share.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    limit: u64,
    used: Arc<AtomicU64>,
}

/// One operator's part of a budget, given back when it is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: u64,
}

impl MemoryBudget {
    pub fn new(bytes: u64) -> Self {
        Self { limit: bytes, used: Arc::default() }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub fn reserve(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Records the holder's present size. Only growth can fail, and then nothing is charged.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let (old, new, limit) = (self.bytes, bytes as u64, self.budget.limit);
        let charge = |used: u64| Some(used - old + new).filter(|total| new <= old || *total <= limit);
        if let Err(used) = self.budget.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge) {
            return Err(overrun(new, used - old, limit));
        }
        self.bytes = new;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// The memory that a vector holds, not counting what its items point to.
pub fn heap_bytes<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}

fn overrun(wanted: u64, others: u64, limit: u64) -> Fault {
    let size = |bytes: u64| match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    };
    let shared = if others == 0 { String::new() } else { format!(", of which other operators hold {}", size(others)) };
    Fault::input(format!(
        "out of memory: its state has grown to {}, and its slot has {}{shared}",
        size(wanted),
        size(limit)
    ))
    .advise("raise `taskmanager.memory.process.size`, or keep fewer keys, for instance by grouping in windows")
}
