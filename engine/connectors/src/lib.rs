//! Sources, sinks and formats.
//!
//! A connector moves bytes and a format gives them meaning; neither knows the other's insides.
//! Nothing is kept between calls: each one reads the table's options again, so a job graph needs
//! to carry only the [`Table`](fuseline_plan::Table).

mod blackhole;
mod datagen;
mod filesystem;
mod format;
mod options;
mod print;
mod registry;
mod sink;
mod socket;
mod source;
#[cfg(test)]
mod testing;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fuseline_expr::Context;

pub use filesystem::anchor_paths;
pub use print::recent::recently_printed;
pub use registry::BuiltIn;
pub use sink::{Commit, SinkWriter, commit, open_sink};
pub use source::{Read, Skipped, Split, SplitReader, open_split, splits};

/// What a reader or a writer knows of the subtask that runs it.
#[derive(Clone)]
pub struct IoContext {
    /// Counted from 0.
    pub subtask: u32,
    pub parallelism: u32,
    /// The most rows in a chunk.
    pub batch_size: usize,
    pub context: Context,
    pub canceled: Arc<AtomicBool>,
}
