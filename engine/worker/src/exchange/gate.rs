//! Merges a task's channels into one stream of full batches and watermarks, or two for a join.
//!
//! Invariant: the watermark is the least of those of the channels that are not idle, and is passed on only when no row that
//! came before it is held. Rows that came after it may go first, so it never cuts a batch short.
//!
//! Invariant: a barrier is passed on after every row that is ahead of it on any channel, and before
//! every row that is behind it. So a channel that has brought it is not read until the others have
//! too, or have ended.

use std::time::Instant;

use arrow::datatypes::DataType;
use fuseline_expr::{Field, Result};
use fuseline_operators::Output;
use fuseline_plan::Side;

use super::{Inbox, Message, Rows, Subscription, Then};
use crate::batcher::Batcher;
use crate::control::Control;
use crate::footprint::Weighed;
use crate::input::{Input, Progress};
use crate::meter::Activity;
use crate::protocol::Barrier;
use crate::wire::malformed;

/// The most that a gate holds back to fill a batch.
const HELD_BYTES: usize = 2 << 20;

pub struct Gate<'a> {
    inbox: &'a Inbox,
    control: &'a Control,
    channels: Vec<Channel<'a>>,
    /// By side, as is `held`.
    types: [Vec<DataType>; 2],
    batch_size: usize,
    held: [Batcher; 2],
    /// How many channels have not ended, and how many of those have announced more.
    open: usize,
    flowing: usize,
    /// The barrier that is being aligned, and how many channels have brought it.
    aligning: Option<(Barrier, usize)>,
    /// The latest checkpoint whose barrier has come on any channel.
    latest: u64,
}

struct Channel<'a> {
    subscription: &'a Subscription,
    side: Side,
    watermark: i64,
    then: Then,
    /// Credit that is yet to be refunded.
    owed: usize,
}

impl<'a> Gate<'a> {
    pub fn new(
        inbox: &'a Inbox,
        subscriptions: &'a [Subscription],
        sides: &[Side],
        columns: [&[Field]; 2],
        batch_size: usize,
        control: &'a Control,
    ) -> Self {
        let channel =
            |(subscription, &side)| Channel { subscription, side, watermark: i64::MIN, then: Then::Lull, owed: 0 };
        Self {
            inbox,
            control,
            channels: subscriptions.iter().zip(sides).map(channel).collect(),
            types: columns.map(|columns| columns.iter().map(|column| column.ty.arrow()).collect()),
            batch_size,
            held: Side::BOTH.map(|_| Batcher::new(batch_size, HELD_BYTES)),
            open: subscriptions.len(),
            flowing: 0,
            aligning: None,
            latest: 0,
        }
    }

    /// Notes what a message says of its channel, and refunds its credit.
    fn account(&mut self, index: usize, message: &Message) {
        let channel = &mut self.channels[index];
        self.flowing += usize::from(message.then == Then::More);
        self.flowing -= usize::from(channel.then == Then::More);
        // A barrier says nothing of the sender's sources.
        if message.barrier.is_none() || channel.then != Then::Idle {
            channel.then = message.then;
        }
        channel.watermark = channel.watermark.max(message.watermark);
        if message.then == Then::End {
            self.open -= 1;
            return;
        }
        channel.owed += message.cost();
        // A refund costs a frame or a wake-up, so small ones are saved up. The sender keeps the rest.
        if channel.owed >= self.inbox.window() / 4 {
            channel.subscription.refund(std::mem::take(&mut channel.owed));
        }
    }

    fn unpack(&self, rows: Rows, side: Side) -> Result<Weighed> {
        let rows = match rows {
            Rows::Local(rows) => rows,
            Rows::Remote(rows) => Weighed { chunk: rows.decode(&self.types[side as usize])?, bytes: rows.bytes() },
        };
        if rows.chunk.rows > self.batch_size {
            return Err(malformed("it has more rows than a batch"));
        }
        self.control.meter.record(|metrics| {
            metrics.rows_in += rows.chunk.rows as u64;
            metrics.bytes_in += rows.bytes as u64;
        });
        Ok(rows)
    }

    /// A later barrier ends the alignment of an earlier one, whose checkpoint has been given up.
    fn align(&mut self, index: usize, barrier: Barrier) {
        if barrier.id > self.latest {
            self.end_alignment(|_, _| true);
            self.latest = barrier.id;
            self.aligning = Some((barrier.clone(), 0));
        }
        if let Some((_, arrived)) = self.aligning.as_mut().filter(|(aligning, _)| aligning.id == barrier.id) {
            *arrived += 1;
            self.inbox.block(index);
        }
    }

    fn end_alignment(&mut self, is_over: impl FnOnce(&Barrier, usize) -> bool) -> Option<Barrier> {
        let (barrier, _) = self.aligning.take_if(|(barrier, arrived)| is_over(barrier, *arrived))?;
        self.inbox.unblock_all();
        Some(barrier)
    }

    fn pass_held(&mut self, side: Side, output: &mut dyn Output) -> Result<()> {
        self.held[side as usize].take()?.map_or(Ok(()), |batch| pass(batch, side, output))
    }

    /// The watermarks of the channels that hold time back.
    fn active(&self) -> impl Iterator<Item = i64> {
        self.channels.iter().filter(|it| matches!(it.then, Then::More | Then::Lull)).map(|it| it.watermark)
    }

    /// If all are idle, time moves to the furthest, so that the order in which they fell silent does not show.
    fn pass_watermark(&self, output: &mut dyn Output) -> Result<()> {
        let furthest = || self.channels.iter().map(|channel| channel.watermark).max().filter(|_| self.open > 0);
        output.watermark(self.active().min().or_else(furthest).unwrap_or(i64::MAX))
    }
}

fn pass(batch: Weighed, side: Side, output: &mut dyn Output) -> Result<()> {
    if side == Side::Left { output.chunk(batch.chunk) } else { output.right_chunk(batch.chunk) }
}

impl Input for Gate<'_> {
    fn feed(&mut self, output: &mut dyn Output, until: Option<Instant>) -> Result<Progress> {
        if self.open == 0 {
            return Ok(Progress::Ended);
        }
        let control = self.control;
        self.end_alignment(|barrier, _| control.is_abandoned(barrier.id));
        let Some((index, message)) = self.inbox.take() else {
            self.control.wait(Activity::Idle, until)?;
            return Ok(Progress::Waited);
        };
        self.account(index, &message);
        let side = self.channels[index].side;
        if let Some(rows) = message.rows {
            let rows = self.unpack(rows, side).map_err(|fault| self.channels[index].subscription.blame(fault))?;
            self.held[side as usize].push(rows)?.try_for_each(|batch| pass(batch, side, output))?;
            // A trickle on one side goes with the batches of the other, lest it hold the watermark back.
            if self.held[side as usize].is_empty() {
                self.pass_held(side.other(), output)?;
            }
        }
        if message.then == Then::End && self.channels.iter().all(|it| it.side != side || it.then == Then::End) {
            self.pass_held(side, output)?;
            output.end_input(side)?;
        }
        if self.held.iter().all(Batcher::is_empty) {
            self.pass_watermark(output)?;
        }
        if let Some(barrier) = message.barrier.filter(|barrier| !control.is_abandoned(barrier.id)) {
            self.align(index, barrier);
        }
        let open = self.open;
        Ok(self.end_alignment(|_, arrived| arrived == open).map_or(Progress::Fed, Progress::Barrier))
    }

    /// An empty inbox alone says only that this task is quicker than its senders.
    fn is_dry(&self) -> bool {
        self.flowing == 0 && self.inbox.is_empty()
    }

    fn is_idle(&self) -> bool {
        self.open > 0 && self.active().next().is_none()
    }

    fn flush(&mut self, output: &mut dyn Output) -> Result<()> {
        Side::BOTH.into_iter().try_for_each(|side| self.pass_held(side, output))?;
        self.pass_watermark(output)
    }
}
