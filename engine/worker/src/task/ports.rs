//! A task's ends of its channels.

use std::sync::Arc;

use fuseline_expr::Result;
use fuseline_plan::{JobEdge, Side, SubtaskId};

use super::Assignment;
use crate::exchange::{ChannelId, Exchange, Inbox, Sender, Subscription};
use crate::protocol::TaskId;

pub struct Ports<'a> {
    pub inbox: Arc<Inbox>,
    /// By input, then by sending subtask.
    pub subscriptions: Vec<Subscription>,
    /// The side that each subscription feeds.
    pub sides: Vec<Side>,
    pub outputs: Vec<OutputPort<'a>>,
}

pub struct OutputPort<'a> {
    pub edge: &'a JobEdge,
    /// By receiving subtask.
    pub senders: Vec<Sender>,
}

impl<'a> Ports<'a> {
    pub fn open(task: &'a Assignment, exchange: &Exchange) -> Result<Self> {
        let mut channels = Vec::new();
        for (input, edge) in task.vertex().inputs.iter().enumerate() {
            channels.extend(peers(task, edge, edge.from).map(|sender| {
                let origin = &task.slots[task.execution.slot_of(sender) as usize];
                (ChannelId { receiver: task.id, input, sender: sender.index }, origin)
            }));
        }
        let outputs = outputs(task, exchange);
        let inbox = Inbox::new(channels.len(), task.control.clone());
        let sides = channels.iter().map(|(channel, _)| task.vertex().inputs[channel.input].side).collect();
        Ok(Self { subscriptions: exchange.subscribe(&channels, &inbox)?, sides, inbox, outputs })
    }
}

fn outputs<'a>(task: &'a Assignment, exchange: &Exchange) -> Vec<OutputPort<'a>> {
    let here = task.id.subtask;
    let mut outputs = Vec::new();
    for (vertex, chain) in task.graph.vertices.iter().enumerate() {
        for (input, edge) in chain.inputs.iter().enumerate().filter(|(_, edge)| edge.from == here.vertex) {
            let channel = |subtask| ChannelId { receiver: TaskId { subtask, ..task.id }, input, sender: here.index };
            let senders = peers(task, edge, vertex).map(|receiver| exchange.sender(channel(receiver), &task.control));
            outputs.push(OutputPort { edge, senders: senders.collect() });
        }
    }
    outputs
}

/// The subtasks of `vertex`, at the far end of `edge`, to which the task has a channel.
fn peers(task: &Assignment, edge: &JobEdge, vertex: usize) -> impl Iterator<Item = SubtaskId> + use<> {
    let (near, far) = (task.vertex().parallelism, task.graph.vertices[vertex].parallelism);
    edge.partitioning.strategy().peers(task.id.subtask.index, near, far).map(move |index| SubtaskId { vertex, index })
}
