//! What feeds a chain: a source's splits, constant rows, or other tasks.

use std::time::Instant;

use fuseline_expr::Result;
use fuseline_operators::Output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Something came, which has gone to the output or is held for it.
    Fed,
    Waited,
    Ended,
}

pub trait Input {
    /// Takes one step. With nothing to hand it may wait, but not past `until`.
    fn feed(&mut self, output: &mut dyn Output, until: Option<Instant>) -> Result<Progress>;

    /// Whether no more is on its way, so that holding rows back would fill no batch.
    fn is_dry(&self) -> bool;

    /// Hands on what is held to fill a batch.
    fn flush(&mut self, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }
}
