//! Deals operations into as few loops as their order allows.
//!
//! Turns alternate: kernels run in the even ones, and a loop in each odd one. An operation takes
//! the first turn of its kind that is not before its inputs or the last filter. A filter waits for
//! everything ahead of it, so each operation meets exactly the rows that it would on kernels.

use std::collections::BTreeSet;

use fuseline_expr::Expr;

use crate::lower::{Op, Variable};

pub(crate) enum Step {
    Kernel { target: Variable, expr: Expr },
    Loop(Loop),
}

pub(crate) struct Loop {
    /// Never an [`Op::Kernel`].
    pub ops: Vec<Op>,
    /// The operator at which it starts.
    pub operator: usize,
    /// What it loads from memory.
    pub inputs: Vec<Variable>,
    /// What it computes for later steps.
    pub outputs: Vec<Variable>,
    /// What was in memory before it and is needed after it.
    pub passing: Vec<Variable>,
}

/// Orders `ops` into steps that give `outputs`, leaving out what nothing needs.
pub(crate) fn schedule(ops: Vec<(Op, usize)>, variables: usize, outputs: &[Variable]) -> Vec<Step> {
    let turns = deal(prune(ops, outputs), variables);
    let mut needed: BTreeSet<_> = outputs.iter().copied().collect();
    let mut steps = Vec::new();
    for (turn, ops) in turns.into_iter().enumerate().rev() {
        if turn % 2 == 1 {
            steps.extend(into_loop(ops, &mut needed).map(Step::Loop));
            continue;
        }
        for (op, _) in ops.into_iter().rev() {
            needed.extend(op.reads());
            if let Op::Kernel { target, expr } = op {
                needed.remove(&target);
                steps.push(Step::Kernel { target, expr });
            }
        }
    }
    steps.reverse();
    steps
}

fn prune(mut ops: Vec<(Op, usize)>, outputs: &[Variable]) -> Vec<(Op, usize)> {
    let mut needed: BTreeSet<_> = outputs.iter().copied().collect();
    ops.reverse();
    ops.retain(|(op, _)| {
        let stays = op.has_effect() || op.target().is_some_and(|target| needed.contains(&target));
        if stays {
            needed.extend(op.reads());
        }
        stays
    });
    ops.reverse();
    ops
}

fn deal(ops: Vec<(Op, usize)>, variables: usize) -> Vec<Vec<(Op, usize)>> {
    let mut turns: Vec<Vec<_>> = Vec::new();
    let mut defined_in = vec![0; variables];
    let mut last_filter = 0;
    // Updates go last, so that all of them share one visit to the group's words.
    let (updates, others): (Vec<_>, Vec<_>) = ops.into_iter().partition(|(op, _)| matches!(op, Op::Update { .. }));
    for (op, operator) in others.into_iter().chain(updates) {
        let ready = op.reads().into_iter().map(|variable| defined_in[variable]).fold(last_filter, usize::max);
        let turn = match op {
            Op::Kernel { .. } => ready.next_multiple_of(2),
            Op::Compute { .. } => ready | 1,
            Op::Filter(_) | Op::Update { .. } => turns.len().saturating_sub(1) | 1,
        };
        if let Some(target) = op.target() {
            defined_in[target] = turn;
        } else if matches!(op, Op::Filter(_)) {
            last_filter = turn;
        }
        turns.resize_with(turns.len().max(turn + 1), Vec::new);
        turns[turn].push((op, operator));
    }
    turns
}

/// Takes `needed` from what is needed after the loop to what is needed before it.
fn into_loop(ops: Vec<(Op, usize)>, needed: &mut BTreeSet<Variable>) -> Option<Loop> {
    let operator = ops.first()?.1;
    let ops: Vec<_> = ops.into_iter().map(|(op, _)| op).collect();
    let defined: BTreeSet<_> = ops.iter().filter_map(Op::target).collect();
    let inputs: BTreeSet<_> = ops.iter().flat_map(Op::reads).filter(|variable| !defined.contains(variable)).collect();
    let outputs = defined.into_iter().filter(|variable| needed.remove(variable)).collect();
    let passing = needed.iter().copied().collect();
    needed.extend(&inputs);
    Some(Loop { ops, operator, inputs: inputs.into_iter().collect(), outputs, passing })
}
