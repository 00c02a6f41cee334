//! The ends of a chain, as operators that emit nothing.

use fuseline_connectors::{Close, IoContext, Prepared, SinkWriter, open_sink};
use fuseline_expr::{Chunk, Result};
use fuseline_operators::{Operator, Output};
use fuseline_plan::Sink;

use super::{Assignment, Task};
use crate::batcher::Batcher;
use crate::footprint::Weighed;
use crate::meter::Activity;
use crate::protocol::{Barrier, BarrierKind};
use crate::wire;

/// The most of a result that is held back to fill a batch.
const HELD_BYTES: usize = 1 << 20;

pub trait SinkOperator: Operator {
    /// Follows the last row before a barrier or, without one, the last of all. The sink has been flushed.
    fn prepare(&mut self, barrier: Option<&Barrier>) -> Result<Prepared>;
}

pub fn open<'a>(sink: &Sink, task: &'a Task, io: &IoContext) -> Result<Box<dyn SinkOperator + 'a>> {
    Ok(match sink {
        Sink::Table(table) => Box::new(TableSink(open_sink(table, io)?)),
        Sink::Collect => Box::new(Collect { task, held: Batcher::new(io.batch_size, HELD_BYTES), after: 0 }),
    })
}

struct TableSink(Box<dyn SinkWriter>);

impl Operator for TableSink {
    fn process(&mut self, chunk: Chunk, _: &mut dyn Output) -> Result<()> {
        self.0.write(&chunk)
    }
}

impl SinkOperator for TableSink {
    fn prepare(&mut self, barrier: Option<&Barrier>) -> Result<Prepared> {
        let is_checkpoint = barrier.is_some_and(|barrier| barrier.kind == BarrierKind::Checkpoint);
        self.0.prepare(if is_checkpoint { Close::Due } else { Close::All })
    }
}

/// Sends rows to the client, no faster than it takes them.
struct Collect<'a> {
    task: &'a Task,
    held: Batcher,
    /// The last barrier that has come.
    after: u64,
}

impl Collect<'_> {
    fn send(&self, batch: Weighed) -> Result<()> {
        let Assignment { id, control, .. } = &self.task.assignment;
        let mut encoded = wire::encode(&batch.chunk)?;
        loop {
            let Some(refused) = self.task.table.lock().send_rows(*id, encoded, self.after) else { return Ok(()) };
            encoded = refused;
            control.wait(Activity::Backpressured, None)?;
        }
    }
}

impl Operator for Collect<'_> {
    fn process(&mut self, chunk: Chunk, _: &mut dyn Output) -> Result<()> {
        self.held.push(Weighed::new(chunk)?)?.try_for_each(|batch| self.send(batch))
    }

    fn flush(&mut self, _: &mut dyn Output) -> Result<()> {
        self.held.take()?.map_or(Ok(()), |batch| self.send(batch))
    }
}

impl SinkOperator for Collect<'_> {
    fn prepare(&mut self, barrier: Option<&Barrier>) -> Result<Prepared> {
        self.after = barrier.map_or(self.after, |barrier| barrier.id);
        Ok(Prepared::default())
    }
}
