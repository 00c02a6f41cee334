//! Puts changes in order for a sink with a primary key.
//!
//! Changes are in order only for each unique key of their stream. If the sink's key is another, an
//! insert can overtake the retraction of the row that it replaces, and the sink would lose it.

use fuseline_plan::{Identity, JobSettings, Operation, Sink, Upsert, UpsertRule};

use super::{Operator, read_from, rebuild};
use crate::meaning::digest;

pub(super) fn order_changes(operators: Vec<Operator>, settings: &JobSettings) -> Vec<Operator> {
    rebuild(operators, |ordered, mut operator| {
        if let Some(keys) = primary_key(&operator)
            && operator.updates
            && settings.order_upserts.unwrap_or_else(|| !is_in_order(&operator, keys, ordered))
        {
            operator.inputs = read_from(ordered, materializer(&operator, keys));
        }
        operator
    })
}

/// The key of a sink that has one.
pub(super) fn primary_key(operator: &Operator) -> Option<&[usize]> {
    let Operation::Sink(Sink::Table(table)) = &operator.operation else { return None };
    Some(&table.primary_key[..]).filter(|keys| !keys.is_empty())
}

fn is_in_order(sink: &Operator, keys: &[usize], operators: &[Operator]) -> bool {
    let [only] = sink.inputs.as_slice() else { return false };
    operators[only.from].unique_key.as_ref().is_some_and(|unique| unique.iter().all(|column| keys.contains(column)))
}

fn materializer(sink: &Operator, keys: &[usize]) -> Operator {
    let rule = UpsertRule::Newest;
    let named = |sink: &Identity| Identity {
        uid: format!("{}-{}", rule.canonical(), digest([&*sink.uid])),
        columns: Vec::new(),
    };
    let operation = Operation::Upsert(Upsert { keys: keys.to_vec(), rule });
    Operator {
        identity: sink.identity.as_ref().map(named),
        updates: true,
        unique_key: Some(keys.to_vec()),
        ..Operator::new(operation, sink.inputs.clone(), sink.columns.clone(), sink.span)
    }
}
