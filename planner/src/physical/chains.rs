//! Puts operators into slot sharing groups and chains, by Flink's rules.

use fuseline_plan::{Chaining, Diagnostic, JobEdge, JobOperator, JobSettings, Vertex, VertexId};

use super::exchanges::{Exchange, exchange};
use super::{Operator, identity};

const DEFAULT_GROUP: &str = "default";

/// What the chaining rules ask about an operator.
struct Candidate<'a> {
    operator: &'a Operator,
    name: &'a str,
    group: &'a str,
}

pub(super) fn chain(operators: Vec<Operator>, settings: &JobSettings) -> Result<Vec<Vertex>, Diagnostic> {
    let names = identity::names(&operators);
    let uids = identity::uids(&operators)?;
    let groups = slot_groups(&operators);
    let candidate = |id: usize| Candidate { operator: &operators[id], name: &names[id], group: groups[id] };
    let mut vertices: Vec<Vertex> = Vec::new();
    // Each operator's chain, and its position there.
    let mut places: Vec<(VertexId, usize)> = Vec::with_capacity(operators.len());
    for ((id, operator), uid) in operators.iter().enumerate().zip(uids) {
        let mut inputs = Vec::new();
        let mut parent = None;
        for edge in &operator.inputs {
            let exchange = exchange(&operators[edge.from], edge, operator)?;
            let (from, from_operator) = places[edge.from];
            match check_chainable(&candidate(edge.from), &exchange, &candidate(id), settings) {
                Ok(()) => parent = Some((from, from_operator)),
                Err(chain_break) => {
                    inputs.push(JobEdge {
                        from,
                        from_operator,
                        side: edge.side,
                        partitioning: exchange.partitioning,
                        chain_break,
                    });
                }
            }
        }
        let vertex = parent.map_or(vertices.len(), |(vertex, _)| vertex);
        if parent.is_none() {
            let (parallelism, slot_sharing_group) = (operator.parallelism, groups[id].into());
            vertices.push(Vertex { operators: Vec::new(), parallelism, slot_sharing_group, inputs });
        }
        places.push((vertex, vertices[vertex].operators.len()));
        vertices[vertex].operators.push(JobOperator {
            name: names[id].clone(),
            uid,
            operation: operator.operation.clone(),
            parent: parent.map(|(_, position)| position),
            columns: operator.columns.clone(),
            updates: operator.updates,
            column_ids: operator.identity.as_ref().map(|identity| identity.columns.clone()).unwrap_or_default(),
        });
    }
    Ok(vertices)
}

/// An operator's own group, else the one that all its inputs have, else the default.
fn slot_groups(operators: &[Operator]) -> Vec<&str> {
    let mut groups: Vec<&str> = Vec::with_capacity(operators.len());
    for operator in operators {
        let mut of_inputs = operator.inputs.iter().map(|edge| groups[edge.from]);
        let inherited = of_inputs.next().filter(|first| of_inputs.all(|other| other == *first));
        groups.push(operator.annotations.slot_sharing_group.as_deref().or(inherited).unwrap_or(DEFAULT_GROUP));
    }
    groups
}

/// Gives the first reason why `to` cannot join the chain of `from`.
fn check_chainable(from: &Candidate, edge: &Exchange, to: &Candidate, settings: &JobSettings) -> Result<(), String> {
    let is = |candidate: &Candidate, chaining| candidate.operator.annotations.chaining == chaining;
    if let Some(reason) = &edge.reason {
        Err(reason.clone())
    } else if to.operator.inputs.len() > 1 {
        Err(format!("{} reads a union of {} streams", to.name, to.operator.inputs.len()))
    } else if from.group != to.group {
        Err(format!("the slot sharing group changes from {} to {}", from.group, to.group))
    } else if let Some(loner) = [from, to].into_iter().find(|end| is(end, Chaining::Disabled)) {
        Err(format!("{} has @disable_chaining", loner.name))
    } else if is(to, Chaining::StartsNewChain) {
        Err(format!("{} has @start_new_chain", to.name))
    } else if !settings.chaining {
        Err("pipeline.operator-chaining.enabled is false".into())
    } else {
        Ok(())
    }
}
