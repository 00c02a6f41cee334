//! What feeds a chain: a source's splits, constant rows, or other tasks.

use std::time::Instant;

use fuseline_expr::Result;
use fuseline_operators::Output;

use crate::protocol::{Barrier, SplitState};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Something came, which has gone to the output or is held for it.
    Fed,
    Waited,
    /// All that comes before this barrier has been fed, and nothing that comes after it.
    Barrier(Barrier),
    Ended,
}

pub trait Input {
    /// Takes one step. With nothing to hand it may wait, but not past `until`.
    fn feed(&mut self, output: &mut dyn Output, until: Option<Instant>) -> Result<Progress>;

    /// Whether no more is on its way, so that holding rows back would fill no batch.
    fn is_dry(&self) -> bool;

    /// Whether its sources have been silent for so long that it no longer holds time back.
    fn is_idle(&self) -> bool {
        false
    }

    /// What a source has yet to read.
    fn splits(&self) -> Vec<SplitState> {
        Vec::new()
    }

    /// Hands on what is held to fill a batch.
    fn flush(&mut self, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }
}
