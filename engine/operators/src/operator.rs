//! What a task asks of an operator. Operators know nothing of threads or networks.
//!
//! Invariant: a chunk is processed before the watermark that its own rows caused, and an operator
//! emits a row with an event time before any watermark that would make it late.

use fuseline_expr::{Chunk, Context, Fault, Result};
use fuseline_jit::Options;
use fuseline_plan::{JobSettings, Side};
use fuseline_state::{Extent, MemoryBudget, Snapshot, StateTable};

/// Where an operator's results go.
pub trait Output {
    fn chunk(&mut self, chunk: Chunk) -> Result<()>;
    fn watermark(&mut self, watermark: i64) -> Result<()>;

    /// Rows for the right input of a chain that starts with a join.
    fn right_chunk(&mut self, _chunk: Chunk) -> Result<()> {
        Err(no_right_input())
    }

    /// Says that one input of a chain has had its last row.
    fn end_input(&mut self, _side: Side) -> Result<()> {
        Ok(())
    }
}

/// The defaults are those of an operator without state. Only `advance` is passed on by the operator
/// itself; the task makes every other call on each stage in turn, parents first.
pub trait Operator: Send {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()>;

    /// Takes rows of a join's right input, as `process` takes those of its left. The watermark is
    /// the least of both.
    fn process_right(&mut self, _chunk: Chunk, _output: &mut dyn Output) -> Result<()> {
        Err(no_right_input())
    }

    /// Says that one of a join's inputs has had its last row, for good: a restore brings no more.
    fn end_input(&mut self, _side: Side) -> Result<()> {
        Ok(())
    }

    /// Takes rows of a lookup join's table, as its source gives them. All come before any other call.
    fn load(&mut self, _chunk: Chunk) -> Result<()> {
        Err(no_right_input())
    }

    /// Emits what is due, and passes the watermark on. `i64::MAX` is the end of time.
    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        output.watermark(watermark)
    }

    /// Hands on the rows that are held only for efficiency.
    fn flush(&mut self, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// When `tick` next has work, in milliseconds since the epoch.
    fn deadline(&self) -> Option<i64> {
        None
    }

    /// Emits what is due by the clock.
    fn tick(&mut self, _now_ms: i64, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// Emits all that is left at the end of the input.
    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        self.flush(output)
    }

    /// Whether it has emitted all that it ever will, as a LIMIT that is reached.
    fn is_sated(&self) -> bool {
        false
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats::default()
    }

    /// The watermark at which it next emits or frees rows that it holds. For a window on processing
    /// time, that is a reading of the clock.
    fn awaited(&self) -> Option<i64> {
        None
    }

    /// The operator's state, or what has changed since its last snapshot. It may give all where changes
    /// are wanted, and does so the first time. It must have been flushed since its last chunk.
    fn snapshot(&mut self, _wanted: Extent) -> Result<Snapshot> {
        Ok(Snapshot::full(Vec::new()))
    }

    /// Loads a new operator with the live rows of its key groups. What has no table starts empty.
    fn restore(&mut self, _tables: &[StateTable]) -> Result<()> {
        Ok(())
    }
}

fn no_right_input() -> Fault {
    Fault::internal("rows came for the right input of an operator that has only one")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OperatorStats {
    /// Rows that came too late to count in full.
    pub late_rows: u64,
    pub state_bytes: u64,
}

/// What the operators of one subtask are built with.
#[derive(Clone)]
pub struct Environment {
    pub settings: JobSettings,
    pub context: Context,
    pub budget: MemoryBudget,
}

impl Environment {
    pub(crate) fn options(&self) -> Options {
        Options { jit: self.settings.jit, context: self.context.clone() }
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.settings.batch_size.max(1)
    }
}
