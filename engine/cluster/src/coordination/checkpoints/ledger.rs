//! Where each subtask would start if it were restarted now, and what finished tasks have left.
//!
//! Invariant: a finished task's last snapshot holds no commit that has been handed out to be run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use fuseline_connectors::Commit;
use fuseline_plan::{JobGraph, SubtaskId};
use fuseline_worker::protocol::{Restore, TaskSnapshot};

use super::{Checkpoint, Part, Start};

pub(super) struct Ledger {
    graph: Arc<JobGraph>,
    /// What the job began with, until it has a checkpoint. By vertex and subtask.
    origins: Vec<Vec<Start>>,
    pub latest: Option<Arc<Checkpoint>>,
    /// The last snapshots of the present attempts that have finished.
    pub finals: BTreeMap<SubtaskId, TaskSnapshot>,
    /// The subtasks whose open files have been committed as they were at the latest checkpoint.
    recovered: HashSet<SubtaskId>,
}

impl Ledger {
    pub fn new(graph: Arc<JobGraph>, origins: Vec<Vec<Start>>) -> Self {
        Self { graph, origins, latest: None, finals: BTreeMap::new(), recovered: HashSet::new() }
    }

    pub fn start_of(&self, subtask: SubtaskId) -> Option<&Start> {
        let origin = || self.origins.get(subtask.vertex)?.get(subtask.index as usize);
        self.saved(subtask).map(|part| &part.start).or_else(origin)
    }

    pub fn saved(&self, subtask: SubtaskId) -> Option<&Part> {
        self.latest.as_ref()?.parts.get(&subtask)
    }

    /// A subtask's part of a checkpoint whose files are in `folder`.
    pub fn part(&self, subtask: SubtaskId, snapshot: TaskSnapshot, folder: &str) -> Part {
        let finished = if snapshot.finished {
            self.graph.vertices[subtask.vertex].operators.iter().map(|operator| operator.uid.clone()).collect()
        } else {
            // An attempt that began finished may answer a barrier before it ends again.
            self.start_of(subtask).map_or(&[][..], Start::finished).to_vec()
        };
        let restore = Some(Restore { folder: folder.into(), states: snapshot.states, finished });
        let start = Start { splits: snapshot.splits, restore, dropped: snapshot.operators };
        Part { start, commits: snapshot.commits, recovery: snapshot.recovery }
    }

    pub fn finish(&mut self, subtask: SubtaskId, mut snapshot: TaskSnapshot) {
        forget_commits(&mut snapshot, self.saved(subtask));
        self.finals.insert(subtask, snapshot);
    }

    pub fn complete(&mut self, checkpoint: Arc<Checkpoint>) {
        self.finals.iter_mut().for_each(|(subtask, last)| forget_commits(last, checkpoint.parts.get(subtask)));
        (self.origins, self.latest) = (Vec::new(), Some(checkpoint));
        self.recovered.clear();
    }

    /// Each is handed out once, so a file that is missing was lost, and not committed and taken away.
    pub fn take_recovery(&mut self, subtask: SubtaskId) -> Vec<Commit> {
        let is_first = self.recovered.insert(subtask);
        self.saved(subtask).filter(|_| is_first).map(|part| part.recovery.clone()).unwrap_or_default()
    }

    pub fn take_commits(&mut self, subtask: SubtaskId) -> Vec<Commit> {
        self.finals.get_mut(&subtask).map(|last| std::mem::take(&mut last.commits)).unwrap_or_default()
    }

    /// Frees what an ended job has no use for.
    pub fn clear(&mut self) {
        (self.origins, self.latest, self.finals) = Default::default();
    }
}

/// A commit that was run again would fail if its file had been taken away since.
fn forget_commits(snapshot: &mut TaskSnapshot, committed: Option<&Part>) {
    let committed: HashSet<&Commit> = committed.into_iter().flat_map(|part| &part.commits).collect();
    snapshot.commits.retain(|commit| !committed.contains(commit));
}
