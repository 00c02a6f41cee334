//! The ends of a chain, as operators that emit nothing.

use fuseline_connectors::{IoContext, SinkWriter, commit, open_sink};
use fuseline_expr::{Chunk, Result};
use fuseline_operators::{Operator, Output};
use fuseline_plan::Sink;

use super::{Assignment, Task};
use crate::batcher::Batcher;
use crate::footprint::Weighed;
use crate::meter::Activity;
use crate::wire;

/// The most of a result that is held back to fill a batch.
const HELD_BYTES: usize = 1 << 20;

pub fn open<'a>(sink: &Sink, task: &'a Task, io: &IoContext) -> Result<Box<dyn Operator + 'a>> {
    Ok(match sink {
        Sink::Table(table) => Box::new(TableSink(open_sink(table, io)?)),
        Sink::Collect => Box::new(Collect { task, held: Batcher::new(io.batch_size, HELD_BYTES) }),
    })
}

struct TableSink(Box<dyn SinkWriter>);

impl Operator for TableSink {
    fn process(&mut self, chunk: Chunk, _: &mut dyn Output) -> Result<()> {
        self.0.write(&chunk)
    }

    fn flush(&mut self, _: &mut dyn Output) -> Result<()> {
        self.0.flush()
    }

    fn finish(&mut self, _: &mut dyn Output) -> Result<()> {
        self.0.flush()?;
        commit(&self.0.prepare()?)
    }
}

/// Sends rows to the client, no faster than it takes them.
struct Collect<'a> {
    task: &'a Task,
    held: Batcher,
}

impl Collect<'_> {
    fn send(&self, batch: Weighed) -> Result<()> {
        let Assignment { id, control, .. } = &self.task.assignment;
        let mut encoded = wire::encode(&batch.chunk)?;
        loop {
            let Some(refused) = self.task.table.lock().send_rows(*id, encoded) else { return Ok(()) };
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
