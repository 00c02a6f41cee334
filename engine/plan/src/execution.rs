//! The execution graph: one subtask for each parallel instance of a chain, packed into slots.
//!
//! Channels are not listed, as an all-to-all edge has quadratically many; see [`ShipStrategy::peers`].
//!
//! [`ShipStrategy::peers`]: crate::ShipStrategy::peers

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{JobGraph, VertexId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubtaskId {
    pub vertex: VertexId,
    pub index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtask {
    pub id: SubtaskId,
    /// Which of the job's slots it runs in.
    pub slot: u32,
}

/// Subtask `i` of every chain in a sharing group has the group's slot `i`, so a forward edge within
/// a group never leaves its slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecutionGraph {
    /// For each vertex, its group's first slot and its parallelism.
    vertices: Vec<(u32, u32)>,
}

impl ExecutionGraph {
    pub fn expand(job: &JobGraph) -> Self {
        let mut next_slot = 0;
        let mut first_slots = BTreeMap::new();
        for (group, slots) in job.slots_by_group() {
            first_slots.insert(group, next_slot);
            next_slot += slots;
        }
        let vertices = job.vertices.iter();
        Self { vertices: vertices.map(|v| (first_slots[v.slot_sharing_group.as_str()], v.parallelism)).collect() }
    }

    pub fn slot_of(&self, subtask: SubtaskId) -> u32 {
        self.vertices[subtask.vertex].0 + subtask.index
    }

    /// By vertex, then by index.
    pub fn subtasks(&self) -> impl Iterator<Item = Subtask> {
        self.vertices.iter().enumerate().flat_map(|(vertex, &(first_slot, parallelism))| {
            (0..parallelism).map(move |index| Subtask { id: SubtaskId { vertex, index }, slot: first_slot + index })
        })
    }
}
