//! Tells each source how far the slowest of its group has come.

use fuseline_plan::JobGraph;
use fuseline_plan::pace::PaceGroup;
use fuseline_worker::protocol::{Pace, TaskId, TaskState, ToWorker};

use super::JobManager;
use crate::coordination::Step;

pub(super) struct Pacing {
    /// Each with what it was last told.
    groups: Vec<(PaceGroup, Pace)>,
    crowded: bool,
}

impl Pacing {
    pub fn new(graph: &JobGraph) -> Self {
        Self { groups: graph.pace_groups().into_iter().map(|group| (group, Pace::default())).collect(), crowded: false }
    }
}

impl JobManager {
    pub(in crate::coordination) fn source_reached(
        &mut self,
        task: TaskId,
        watermark: i64,
        crowded: bool,
        step: &mut Step,
    ) {
        if self.live(task).is_some() {
            self.execution_mut(task.subtask).reached = watermark;
            self.pacing.crowded |= crowded;
            self.order_pace(false, step);
        }
    }

    /// A source sees only its own slot, so the state of the others counts from their reports.
    pub(super) fn keep_pace(&mut self, crowded: bool, source_finished: bool, step: &mut Step) {
        if source_finished || (crowded && !self.pacing.crowded) {
            self.pacing.crowded |= crowded;
            self.order_pace(false, step);
        }
    }

    /// Tells the groups for which there is news or, if `again`, all that can wait.
    pub(super) fn order_pace(&mut self, again: bool, step: &mut Step) {
        for at in 0..self.pacing.groups.len() {
            let (group, told) = &self.pacing.groups[at];
            let sources = group.sources.iter().flat_map(|vertex| &self.executions[*vertex]);
            let unfinished = sources.filter(|source| source.state() != TaskState::Finished);
            let slowest = unfinished.clone().map(|source| source.reached).min().unwrap_or(i64::MAX);
            let pace = Pace { slowest, crowded: self.pacing.crowded };
            if (pace.crowded || group.limits_drift) && (again || pace != *told) {
                let live = unfinished.filter(|source| self.live(source.id).is_some());
                self.order(live.map(|source| source.id.subtask).collect(), step, |tasks| ToWorker::Pace {
                    tasks,
                    pace,
                });
                self.pacing.groups[at].1 = pace;
            }
        }
    }
}
