//! Splits an aggregate in two, so that partial results are shuffled in the place of rows.

use fuseline_expr::{Field, TypeKind};
use fuseline_plan::{JobSettings, Operation, Phase, WindowTime};

use super::{Operator, read_from, rebuild};

pub(super) fn split_aggregates(operators: Vec<Operator>, settings: &JobSettings) -> Vec<Operator> {
    rebuild(operators, |split, mut operator| {
        // An update of a group that has expired starts it anew, which a net change of no rows would not.
        let expires = operator.operation.ttl_ms(settings)[0].is_some();
        let may_miss_rows = expires && operator.producers(split).any(|input| input.updates);
        if !may_miss_rows && let Some(partial) = partial_phase(&operator, split) {
            finish_from(&mut operator.operation, &partial.columns);
            operator.inputs = read_from(split, partial);
        }
        operator
    })
}

/// The partial phase runs where the rows already are.
fn partial_phase(whole: &Operator, operators: &[Operator]) -> Option<Operator> {
    let keys = whole.grouping_keys()?.len();
    let parallelism = whole.producers(operators).map(|input| input.parallelism).max()?;
    if whole.is_stage() || parallelism.max(whole.parallelism) == 1 {
        return None;
    }
    let mut operation = whole.operation.clone();
    let (calls, phase, input_updates, has_slices) = match &mut operation {
        Operation::Aggregate(it) => (&it.calls, &mut it.phase, it.input_updates, false),
        // Only event time lets both phases agree on which slice a row is in, and on when it is complete.
        Operation::WindowAggregate(it)
            if matches!(it.time, WindowTime::Event(_))
                && !it.window.is_session()
                && !whole.producers(operators).any(|input| input.updates) =>
        {
            (&it.calls, &mut it.phase, false, true)
        }
        _ => return None,
    };
    *phase = Phase::Partial;
    let mut columns = whole.columns[..keys].to_vec();
    columns.push(Field::new("$rows", TypeKind::BigInt.not_null()));
    for (call, result) in calls.iter().zip(&whole.columns[keys..]) {
        let parts = call.partial_types(input_updates)?.into_iter().enumerate();
        columns.extend(parts.map(|(part, ty)| Field::new(format!("{}${part}", result.name), ty)));
    }
    columns.extend(has_slices.then(|| Field::new("$slice_end", TypeKind::BigInt.not_null())));
    Some(Operator { parallelism, ..Operator::new(operation, whole.inputs.clone(), columns, whole.span) })
}

/// Makes a whole aggregate the final phase over `partial_columns`.
fn finish_from(operation: &mut Operation, partial_columns: &[Field]) {
    let (keys, phase) = match operation {
        Operation::Aggregate(aggregate) => (&mut aggregate.keys, &mut aggregate.phase),
        Operation::WindowAggregate(aggregate) => {
            aggregate.time = WindowTime::Event(partial_columns.len() - 1);
            (&mut aggregate.keys, &mut aggregate.phase)
        }
        _ => return,
    };
    *keys = (0..keys.len()).collect();
    *phase = Phase::Final;
}
