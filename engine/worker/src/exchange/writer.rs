//! One subtask's output on one edge: partitions its rows, and batches them for each channel.
//!
//! Invariant: a watermark travels with a channel's next batch, or with the next flush. So it never
//! overtakes a row, and never costs a message of its own while rows flow.

use fuseline_expr::{Chunk, Context, Result};
use fuseline_plan::{JobSettings, Partitioning};

use super::partition::Partitioner;
use super::{Sender, Then};
use crate::batcher::Batcher;
use crate::footprint::Weighed;
use crate::protocol::Barrier;

/// What an edge may hold back to fill batches, and the least and most of that for one channel.
const HELD_BYTES: usize = 4 << 20;
const MIN_HELD_BYTES: usize = 32 << 10;
const MAX_HELD_BYTES: usize = 1 << 20;

pub struct EdgeWriter<'a> {
    partitioner: Partitioner,
    channels: Vec<Channel<'a>>,
    watermark: i64,
}

struct Channel<'a> {
    sender: &'a Sender,
    held: Batcher,
    /// The watermark and the outlook of the last message.
    told: (i64, Then),
}

impl<'a> EdgeWriter<'a> {
    pub fn new(
        senders: &'a [Sender],
        partitioning: &Partitioning,
        subtask: u32,
        settings: &JobSettings,
        context: &Context,
    ) -> Result<Self> {
        let byte_limit = (HELD_BYTES / senders.len()).clamp(MIN_HELD_BYTES, MAX_HELD_BYTES);
        let channel = |sender| Channel {
            sender,
            held: Batcher::new(settings.batch_size, byte_limit),
            told: (i64::MIN, Then::Lull),
        };
        Ok(Self {
            partitioner: Partitioner::new(partitioning, subtask, senders.len(), settings.max_parallelism, context)?,
            channels: senders.iter().map(channel).collect(),
            watermark: i64::MIN,
        })
    }

    pub fn write(&mut self, chunk: &Chunk) -> Result<()> {
        let shares = self.partitioner.split(chunk)?;
        if let Some(key) = self.partitioner.take_frequent_key() {
            self.channels[0].sender.note_frequent_key(key);
        }
        for (target, rows) in shares {
            let channel = &mut self.channels[target];
            for batch in channel.held.push(Weighed::new(rows)?)? {
                channel.send(Some(batch), self.watermark, Then::More)?;
            }
        }
        Ok(())
    }

    /// The end of time is left for the end of the channel to say, as operators may yet emit last rows.
    pub fn advance(&mut self, watermark: i64) {
        if watermark < i64::MAX {
            self.watermark = self.watermark.max(watermark);
        }
    }

    /// Sends all that is held, and tells the receivers that a lull or the end follows.
    pub fn flush(&mut self, then: Then) -> Result<()> {
        for channel in &mut self.channels {
            let batch = channel.held.take()?;
            if batch.is_some() || channel.told != (self.watermark, then) {
                channel.send(batch, self.watermark, then)?;
            }
        }
        Ok(())
    }

    /// It must follow a flush. Every channel gets it, even one that the partitioning gives no rows.
    pub fn send_barrier(&self, barrier: &Barrier) -> Result<()> {
        self.channels.iter().try_for_each(|channel| channel.sender.send_barrier(self.watermark, barrier))
    }
}

impl Channel<'_> {
    fn send(&mut self, batch: Option<Weighed>, watermark: i64, then: Then) -> Result<()> {
        self.told = (watermark, then);
        self.sender.send(batch, watermark, then)
    }
}
