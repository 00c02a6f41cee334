//! Decides how many subtasks each operator has, and how many key groups the job has.

use fuseline_plan::{Diagnostic, JobSettings, Operation, Side, Sink};

use super::{Connector, Operator};

/// Flink's bounds on the number of key groups; the lower one only binds the default.
const MIN_DEFAULT_KEY_GROUPS: u32 = 128;
const MAX_KEY_GROUPS: u32 = 32_768;

pub(super) fn assign(mut operators: Vec<Operator>, settings: &JobSettings) -> Result<Vec<Operator>, Diagnostic> {
    for id in 0..operators.len() {
        let operator = &operators[id];
        let parallelism = match (requested(operator), why_serial(operator)) {
            (Some(asked @ 2..), Some((reason, remedy))) => {
                let message = format!("`{}` cannot have parallelism {asked}: {reason}", operator.label());
                return Err(Diagnostic::new(message).at(operator.span).help(remedy));
            }
            (Some(asked), _) => asked,
            (None, Some(_)) => 1,
            (None, None) => unrequested(operator, &operators, settings.parallelism),
        };
        operators[id].parallelism = parallelism;
    }
    Ok(operators)
}

/// Its `@parallelism`, `scan.parallelism` or `sink.parallelism`.
fn requested(operator: &Operator) -> Option<u32> {
    operator.annotations.parallelism.or(match &operator.connector {
        Connector::Source(source) => source.parallelism,
        Connector::Sink(sink) => sink.parallelism,
        Connector::None => None,
    })
}

/// Why it can have only one subtask, and what to do about that.
fn why_serial(operator: &Operator) -> Option<(&'static str, &'static str)> {
    let is_serial_source = matches!(&operator.connector, Connector::Source(source) if source.serial);
    if is_serial_source || matches!(operator.operation, Operation::Values(_)) {
        Some(("only one subtask can read this source", "leave it at 1; the operators after it can be parallel"))
    } else if operator.input_keys(Side::Left).is_some_and(|keys| keys.is_empty()) {
        Some(("without a key, one subtask must see every row", "leave it at 1, or put a `key_by` before it"))
    } else {
        None
    }
}

/// A stage, a source, a keyed operator and a table sink take the default. What SQL adds between them
/// stays with its input, which keeps the order of rows and saves a shuffle.
fn unrequested(operator: &Operator, operators: &[Operator], default: u32) -> u32 {
    if operator.is_stage() || operator.input_keys(Side::Left).is_some() {
        return default;
    }
    let suited = |input: &Operator| match &operator.operation {
        _ if input.updates => input.parallelism,
        Operation::Sink(Sink::Collect) => input.parallelism,
        Operation::Sink(Sink::Table(_)) if is_sorted(input, operators) => input.parallelism,
        Operation::Sink(Sink::Table(_)) => default,
        _ if has_own_limit(input) => default,
        _ => input.parallelism,
    };
    operator.producers(operators).map(suited).max().unwrap_or(default)
}

/// Whether its rows come in the order of an ORDER BY, which dealing them out would lose.
fn is_sorted<'a>(mut operator: &'a Operator, operators: &'a [Operator]) -> bool {
    while let (Operation::Calc(_), [edge]) = (&operator.operation, &operator.inputs[..]) {
        operator = &operators[edge.from];
    }
    matches!(&operator.operation, Operation::Ordered(ordered) if ordered.sorts())
}

/// Whether it is a source whose parallelism is about its connector, and not about the work to do.
fn has_own_limit(operator: &Operator) -> bool {
    operator.annotations.parallelism.is_none()
        && matches!(&operator.connector, Connector::Source(source) if source.serial || source.parallelism.is_some())
}

/// The job's maximum parallelism. The default leaves room to grow by half, as Flink's does.
pub(super) fn key_groups(operators: &[Operator], settings: &JobSettings) -> Result<u32, Diagnostic> {
    let limit = if settings.max_parallelism == 0 { MAX_KEY_GROUPS } else { settings.max_parallelism };
    if let Some(operator) = operators.iter().find(|operator| operator.parallelism > limit) {
        let (label, parallelism) = (operator.label(), operator.parallelism);
        let remedy = if parallelism <= MAX_KEY_GROUPS { ", or raise 'pipeline.max-parallelism'" } else { "" };
        return Err(Diagnostic::new(format!("`{label}` has parallelism {parallelism}, above the maximum of {limit}"))
            .at(operator.span)
            .help(format!("lower the parallelism{remedy}")));
    }
    if settings.max_parallelism != 0 {
        return Ok(limit);
    }
    let highest = operators.iter().map(|operator| operator.parallelism).max().unwrap_or(1);
    Ok((highest + highest / 2).next_power_of_two().clamp(MIN_DEFAULT_KEY_GROUPS, MAX_KEY_GROUPS))
}
