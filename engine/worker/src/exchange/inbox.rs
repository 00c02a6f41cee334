//! The messages that have reached a task and wait to be taken.

use std::collections::VecDeque;
use std::sync::Arc;

use fuseline_expr::{Fault, Result};
use parking_lot::Mutex;

use super::Message;
use crate::control::Control;
use crate::wire::malformed;

/// The credit that a task shares out among its channels, and the least and most that one gets.
const TOTAL_CREDIT: usize = 8 << 20;
const MIN_WINDOW: usize = 64 << 10;
const MAX_WINDOW: usize = 4 << 20;

pub struct Inbox {
    control: Arc<Control>,
    window: usize,
    queues: Mutex<Queues>,
}

struct Queues {
    channels: Vec<Queue>,
    /// The channels that have messages and are not blocked. Each gives one, and goes to the back.
    turns: VecDeque<usize>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    cost: usize,
    blocked: bool,
}

impl Inbox {
    pub fn new(channels: usize, control: Arc<Control>) -> Arc<Self> {
        let window = (TOTAL_CREDIT / channels.max(1)).clamp(MIN_WINDOW, MAX_WINDOW);
        let queues = Queues { channels: (0..channels).map(|_| Queue::default()).collect(), turns: VecDeque::new() };
        Arc::new(Self { control, window, queues: Mutex::new(queues) })
    }

    /// The credit of each channel, in bytes.
    pub(super) fn window(&self) -> usize {
        self.window
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.lock().turns.is_empty()
    }

    /// The next message, with the index of its channel.
    pub(super) fn take(&self) -> Option<(usize, Message)> {
        let Queues { channels, turns } = &mut *self.queues.lock();
        let index = turns.pop_front()?;
        let queue = &mut channels[index];
        let message = queue.messages.pop_front()?;
        queue.cost -= message.cost();
        if !queue.messages.is_empty() {
            turns.push_back(index);
        }
        Some((index, message))
    }

    /// Leaves a channel's messages where they are. That earns its sender no credit, so they are bounded.
    pub(super) fn block(&self, index: usize) {
        let mut queues = self.queues.lock();
        queues.channels[index].blocked = true;
        queues.turns.retain(|turn| *turn != index);
    }

    pub(super) fn unblock_all(&self) {
        let Queues { channels, turns } = &mut *self.queues.lock();
        for (index, queue) in channels.iter_mut().enumerate() {
            if std::mem::take(&mut queue.blocked) && !queue.messages.is_empty() {
                turns.push_back(index);
            }
        }
    }
}

/// One channel's way into an inbox.
#[derive(Clone)]
pub struct Inlet {
    pub inbox: Arc<Inbox>,
    pub index: usize,
}

impl Inlet {
    /// Never waits: a sender that has credit has room.
    pub(super) fn deliver(&self, message: Message) -> Result<()> {
        let mut queues = self.inbox.queues.lock();
        let Queues { channels, turns } = &mut *queues;
        let queue = &mut channels[self.index];
        if queue.cost >= self.inbox.window {
            return Err(malformed("it was sent without credit"));
        }
        let is_first = turns.is_empty() && !queue.blocked;
        if queue.messages.is_empty() && !queue.blocked {
            turns.push_back(self.index);
        }
        queue.cost += message.cost();
        queue.messages.push_back(message);
        drop(queues);
        if is_first {
            self.inbox.control.wake();
        }
        Ok(())
    }

    pub fn fail(&self, fault: Fault) {
        self.inbox.control.stop(fault);
    }
}
