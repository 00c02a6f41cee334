//! Keeps overlapping windows from sharing slices if their rows can be retracted.
//!
//! A retraction may be late for some of its row's windows, and would then be put in another slice
//! than the row. So each window gets a copy of its own.

use fuseline_plan::{Operation, WindowAssign, WindowShape, WindowTime};

use super::{Operator, read_from, rebuild};

pub(super) fn assign_updating_rows(operators: Vec<Operator>) -> Vec<Operator> {
    rebuild(operators, |rebuilt, mut operator| {
        let updating = operator.producers(rebuilt).find(|input| input.updates).map(|input| input.columns.clone());
        if let (Some(mut columns), Operation::WindowAggregate(plan)) = (updating, &mut operator.operation)
            && matches!(plan.window.shape, WindowShape::Hop { .. } | WindowShape::Cumulate { .. })
            && matches!(plan.time, WindowTime::Event(_))
        {
            let time = std::mem::replace(&mut plan.time, WindowTime::Assigned { end: columns.len() + 1 });
            let assign = Operation::WindowAssign(WindowAssign { window: plan.window, time, keys: Vec::new() });
            columns.extend_from_slice(&operator.columns[operator.columns.len() - 3..]);
            let assign = Operator::new(assign, std::mem::take(&mut operator.inputs), columns, operator.span);
            operator.inputs = read_from(rebuilt, Operator { updates: true, ..assign });
        }
        operator
    })
}
