//! Finds which operators emit retractions, and refuses those that would get some and cannot take them.

use fuseline_plan::{Diagnostic, JobSettings, Operation, Side, Sink, Timing, WindowTime};

use super::ordering::{self, Circumstances};
use super::{Connector, Operator, time_joins};

pub(super) fn infer(mut operators: Vec<Operator>, settings: &JobSettings) -> Result<Vec<Operator>, Diagnostic> {
    let circumstances = Circumstances::of(&operators, settings);
    for id in 0..operators.len() {
        let operator = &operators[id];
        let updating_input = operator.producers(&operators).find(|input| input.updates);
        if let Some(input) = updating_input {
            check_takes_updates(operator, input, &operators)?;
        }
        let input_updates = updating_input.is_some();
        circumstances.settle(id, &mut operators[id], input_updates)?;
        let operator = &operators[id];
        let absorbs = matches!(operator.operation, Operation::Ordered(_) | Operation::WindowAggregate(_));
        let updates = !operator.emits_at_end
            && ((passed_updates(operator, &operators).is_some() && !absorbs) || starts_updates(operator));
        let unique_key = if updates { unique_key(operator, &operators) } else { None };
        let sides =
            Side::BOTH.map(|side| operator.inputs.iter().any(|it| it.side == side && operators[it.from].updates));
        let operator = &mut operators[id];
        if let Operation::Join(join) = &mut operator.operation {
            time_joins::set_updates(join, sides);
        }
        (operator.updates, operator.unique_key) = (updates, unique_key);
        if let Operation::Aggregate(aggregate) = &mut operator.operation {
            aggregate.input_updates = input_updates;
        }
    }
    Ok(operators)
}

/// An input whose retractions show in the result. Those of a versioned table do not.
fn passed_updates<'a>(operator: &Operator, operators: &'a [Operator]) -> Option<&'a Operator> {
    let shown = operator.inputs.iter().filter(|edge| !operator.reads_versions(edge));
    shown.map(|edge| &operators[edge.from]).find(|input| input.updates)
}

/// Whether it emits retractions even if it gets none.
pub(super) fn starts_updates(operator: &Operator) -> bool {
    match &operator.connector {
        Connector::Source(source) => source.updates,
        _ if let Operation::Join(join) = &operator.operation => join.retracts(),
        _ if let Operation::Ordered(ordered) = &operator.operation => ordered.timing == Timing::Updating,
        _ => matches!(operator.operation, Operation::Aggregate(_)),
    }
}

fn unique_key(operator: &Operator, operators: &[Operator]) -> Option<Vec<usize>> {
    let input_key = || match operator.inputs.as_slice() {
        [only] => operators[only.from].unique_key.as_ref(),
        _ => None,
    };
    match &operator.operation {
        Operation::Source(source) if !source.table.primary_key.is_empty() => {
            source.table.primary_key.iter().map(|key| source.read.binary_search(key).ok()).collect()
        }
        Operation::Aggregate(aggregate) => Some((0..aggregate.keys.len()).collect()),
        Operation::Calc(calc) => {
            let position = |key: &usize| calc.projection.iter().position(|expr| expr.as_column() == Some(*key));
            input_key()?.iter().map(position).collect()
        }
        Operation::Ordered(ordered) => ordering::unique_key(ordered, operator.columns.len(), input_key()),
        Operation::Watermark(_) => input_key().cloned(),
        Operation::Upsert(upsert) => Some(upsert.keys.clone()),
        _ => None,
    }
}

fn check_takes_updates(operator: &Operator, input: &Operator, operators: &[Operator]) -> Result<(), Diagnostic> {
    let (problem, remedy) = match (&operator.operation, &operator.connector) {
        (Operation::Sink(Sink::Table(table)), Connector::Sink(sink)) if !sink.takes_updates => (
            format!("`{}` can only append rows, but this result updates", table.name),
            "write to an upsert sink or another that takes updates, such as `print` or a file with 'format' = 'debezium-json'",
        ),
        (Operation::WindowAssign(assign), _) if assign.time != WindowTime::Processing => return Ok(()),
        (Operation::WindowAggregate(plan), _) if plan.time != WindowTime::Processing && !operator.is_stage() => {
            return Ok(());
        }
        (Operation::WindowAggregate(_) | Operation::WindowAssign(_), _) => (
            "a window on processing time, or in a flow, needs an append-only input, but this one updates".into(),
            "use a plain GROUP BY on the rounded time, which takes updates",
        ),
        (Operation::Join(join), _) if time_joins::refuses_updates(join) => (
            "an interval join needs append-only inputs, but one of them updates".into(),
            "make it a regular join, by comparing CAST(time AS TIMESTAMP(6)) in place of one of the times",
        ),
        (Operation::Pattern(_), _) => (
            "MATCH_RECOGNIZE needs an append-only input, but this one updates".into(),
            "look for the pattern in the rows before they are aggregated or ranked",
        ),
        (Operation::Rolling(_) | Operation::Process(_), _) => (
            format!("`{}` needs an append-only input, but this one updates", operator.label()),
            "use SQL's GROUP BY, which takes updates",
        ),
        _ => return Ok(()),
    };
    let (cause, alternative) = explain_updates(input, operators);
    let mut help = format!("{remedy}; or {alternative}");
    if matches!(operator.operation, Operation::Sink(_)) && !help.contains("'batch'") {
        help +=
            "; or, if every table is bounded, SET 'execution.runtime-mode' = 'batch', which writes only the final rows";
    }
    Err(Diagnostic::new(format!("{problem}: {cause}")).at(operator.span).help(help))
}

/// Which operator makes a stream update, and what would not.
fn explain_updates<'a>(mut origin: &'a Operator, operators: &'a [Operator]) -> (String, &'static str) {
    while !starts_updates(origin)
        && let Some(input) = passed_updates(origin, operators)
    {
        origin = input;
    }
    if let Operation::Source(source) = &origin.operation {
        let cause = format!("the table `{}` is a changelog, with updates and deletes", source.table.name);
        return (cause, "read a table whose format only inserts");
    }
    if let Operation::Join(join) = &origin.operation {
        let cause = format!("the {} retracts a row without a match when one arrives", join.kind.canonical());
        return (cause, "use an inner join or an interval join");
    }
    if let Operation::Ordered(ordered) = &origin.operation {
        return ordering::explain_updates(ordered);
    }
    let keys = &origin.columns[..origin.grouping_keys().map_or(0, <[usize]>::len)];
    let names: Vec<String> = keys.iter().map(|key| format!("`{}`", key.name)).collect();
    let grouping = if names.is_empty() { "over all rows".into() } else { format!("by {}", names.join(", ")) };
    (
        format!("the aggregate {grouping} retracts its result whenever a row changes it"),
        "aggregate over a window such as TUMBLE, grouped by `window_start` and `window_end`, which emits each result once",
    )
}
