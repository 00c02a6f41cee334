//! The sending end of a channel, where its two ends meet and its credit is kept.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arrow_flight::FlightData;
use fuseline_expr::{Fault, Result};
use parking_lot::Mutex;

use super::frame::{Replies, Reply};
use super::inbox::Inlet;
use super::{ChannelId, MESSAGE_BYTES, Message, Rows, Then, sender_stopped};
use crate::control::Control;
use crate::footprint::Weighed;
use crate::meter::Activity;
use crate::protocol::Barrier;
use crate::wire::Encoded;

/// The pipes of one worker. Whichever end of a channel comes first makes its pipe, and the last to
/// leave removes it.
#[derive(Default)]
pub struct Pipes(Mutex<HashMap<ChannelId, Weak<Pipe>>>);

impl Pipes {
    pub fn get(self: &Arc<Self>, channel: ChannelId) -> Arc<Pipe> {
        let mut pipes = self.0.lock();
        let entry = pipes.entry(channel).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let pipe = Arc::new(Pipe { channel, pipes: self.clone(), state: Mutex::default() });
            *entry = Arc::downgrade(&pipe);
            pipe
        })
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

pub struct Pipe {
    channel: ChannelId,
    pipes: Arc<Pipes>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Any credit allows a message of any size, so this can be negative.
    credit: i64,
    /// Set while the receiver is there.
    route: Option<Route>,
    /// Set while the sender has more to send.
    sender: Option<Arc<Control>>,
    /// Why the receiver is gone.
    fault: Option<Fault>,
}

/// The way to a channel's receiver.
#[derive(Clone)]
pub enum Route {
    Local(Inlet),
    /// A connection, and the channel's number on it.
    Remote(Replies, u64),
}

impl Pipe {
    pub fn subscribe(&self, route: Route, credit: usize) {
        self.state.lock().route = Some(route);
        self.grant(credit);
    }

    pub fn grant(&self, bytes: usize) {
        let mut state = self.state.lock();
        let starved = state.credit <= 0;
        state.credit = state.credit.saturating_add_unsigned(bytes as u64);
        state.sender.iter().filter(|_| starved).for_each(|sender| sender.wake());
    }

    /// The receiver is gone. That fails the sender, unless it has ended the channel.
    pub fn sever(&self, fault: Fault) {
        let mut state = self.state.lock();
        state.route = None;
        state.sender.iter().for_each(|sender| sender.stop(fault.clone()));
        state.fault = Some(fault);
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let mut pipes = self.pipes.0.lock();
        // A latecomer may have put a new pipe in this one's place.
        if pipes.get(&self.channel).is_some_and(|pipe| pipe.strong_count() == 0) {
            pipes.remove(&self.channel);
        }
    }
}

/// Dropping a sender that has not ended its channel fails the receiver.
pub struct Sender {
    pipe: Arc<Pipe>,
    control: Arc<Control>,
}

impl Sender {
    pub(super) fn new(pipe: Arc<Pipe>, control: Arc<Control>) -> Self {
        let mut state = pipe.state.lock();
        state.sender = Some(control.clone());
        state.fault.iter().for_each(|fault| control.stop(fault.clone()));
        drop(state);
        Self { pipe, control }
    }

    pub(super) fn send(&self, rows: Option<Weighed>, watermark: i64, then: Then) -> Result<()> {
        self.transmit(rows, watermark, None, then)
    }

    pub(super) fn send_barrier(&self, watermark: i64, barrier: &Barrier) -> Result<()> {
        self.transmit(None, watermark, Some(barrier.clone()), Then::Lull)
    }

    /// Records it for the whole edge that this channel belongs to.
    pub(super) fn note_frequent_key(&self, key: (String, u8)) {
        let ChannelId { receiver, input, .. } = self.pipe.channel;
        self.control.meter.record(|metrics| _ = metrics.frequent_keys.insert((receiver.subtask.vertex, input), key));
    }

    /// Waits for credit. Rows for another worker are encoded here, on the task's thread.
    fn transmit(&self, rows: Option<Weighed>, watermark: i64, barrier: Option<Barrier>, then: Then) -> Result<()> {
        let route = self.await_credit()?;
        let count = rows.as_ref().map_or(0, |rows| rows.chunk.rows);
        match route {
            Route::Local(inlet) => {
                self.spend(count, rows.as_ref().map_or(0, |rows| rows.bytes), then);
                inlet.deliver(Message { rows: rows.map(Rows::Local), watermark, barrier, then })
            }
            Route::Remote(replies, number) => {
                let rows = rows.map(|rows| Encoded::new(&rows.chunk)).transpose()?;
                self.spend(count, rows.as_ref().map_or(0, Encoded::bytes), then);
                let (rows, data) = rows.map(|rows| (rows.extras, rows.data)).unzip();
                replies.send(&Reply::Message { number, rows, watermark, barrier, then }, data.unwrap_or_default());
                Ok(())
            }
        }
    }

    fn spend(&self, rows: usize, bytes: usize, then: Then) {
        self.control.meter.record(|metrics| {
            metrics.rows_out += rows as u64;
            metrics.bytes_out += bytes as u64;
        });
        let mut state = self.pipe.state.lock();
        state.credit -= (MESSAGE_BYTES + bytes) as i64;
        state.sender.take_if(|_| then == Then::End);
    }

    fn await_credit(&self) -> Result<Route> {
        self.control.check()?;
        loop {
            if let State { credit: 1.., route: Some(route), .. } = &*self.pipe.state.lock() {
                return Ok(route.clone());
            }
            self.control.wait(Activity::Backpressured, None)?;
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let mut state = self.pipe.state.lock();
        match state.sender.take().and(state.route.take()) {
            Some(Route::Local(inlet)) => inlet.fail(sender_stopped()),
            Some(Route::Remote(replies, number)) => replies.send(&Reply::Abort { number }, FlightData::new()),
            None => {}
        }
    }
}
