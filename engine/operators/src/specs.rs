//! Lists the state that a job has, for a manifest and for comparing with one.
//!
//! A shape is compared with those in old checkpoints, so its spelling is part of the stored format.

use std::collections::BTreeSet;

use fuseline_expr::{Fault, Result, Type};
use fuseline_plan::{JobGraph, JobOperator, Operation, Phase, VertexId};
use fuseline_state::checkpoint::{StatePart, StateRole, StateSpec};

use crate::selection::Selection;
use crate::stages::Chain;

/// An operator's vertex, and its position in that chain.
type Place = (VertexId, usize);

/// Every source and every operator that keeps state, in the order of the job graph.
pub fn state_of(job: &JobGraph) -> Result<Vec<StateSpec>> {
    let per_vertex = job.vertices.iter().enumerate();
    let places: Vec<Place> = per_vertex.flat_map(|(id, it)| (0..it.operators.len()).map(move |at| (id, at))).collect();
    let position = |place: Place| places.partition_point(|other| *other < place);
    let inputs: Vec<Vec<usize>> = places.iter().map(|place| inputs(job, *place).map(position).collect()).collect();
    let mut specs = places.iter().map(|place| spec(job, *place)).collect::<Result<Vec<_>>>()?;

    // For each operator, the nearest ones at or before it that have state.
    let mut holders: Vec<BTreeSet<&str>> = Vec::with_capacity(places.len());
    for (at, spec) in specs.iter_mut().enumerate() {
        let before = inputs[at].iter().flat_map(|input| holders.get(*input)).flatten().copied();
        let mut nearest: BTreeSet<&str> = before.collect();
        if let Some(spec) = spec {
            if reads_retractions(job, places[at], inputs[at].iter().map(|input| places[*input])) {
                spec.retracted_by = nearest.iter().map(ToString::to_string).collect();
            }
            nearest = BTreeSet::from([operator(job, places[at]).uid.as_str()]);
        }
        holders.push(nearest);
    }

    let mut selections: Vec<Selection> = Vec::with_capacity(places.len());
    for ((place, spec), inputs) in places.iter().zip(&mut specs).zip(&inputs) {
        let before: Vec<_> = inputs.iter().filter_map(|input| selections.get(*input)).collect();
        let own = Selection::of(operator(job, *place), spec.is_some(), &before, job.side_columns(place.0, place.1));
        if let Some(spec) = spec {
            let by_position = spec.role == StateRole::Rows && spec.parts.is_empty();
            spec.filters = Some(own.digest());
            spec.changes = (!spec.retracted_by.is_empty()).then(|| Selection::digest_of_changes(&before, by_position));
        }
        selections.push(own);
    }

    let mut sinks: Vec<BTreeSet<&str>> = vec![BTreeSet::new(); places.len()];
    for at in (0..places.len()).rev() {
        let (mut reached, operator) = (std::mem::take(&mut sinks[at]), operator(job, places[at]));
        reached.extend(matches!(operator.operation, Operation::Sink(_)).then_some(operator.uid.as_str()));
        inputs[at].iter().for_each(|input| sinks[*input].extend(&reached));
        specs[at].iter_mut().for_each(|spec| spec.sinks = reached.iter().map(ToString::to_string).collect());
    }
    Ok(specs.into_iter().flatten().collect())
}

fn operator(job: &JobGraph, (vertex, at): Place) -> &JobOperator {
    &job.vertices[vertex].operators[at]
}

pub(crate) fn takes_updates(job: &JobGraph, place: Place) -> bool {
    inputs(job, place).any(|input| operator(job, input).updates)
}

fn inputs(job: &JobGraph, place: Place) -> impl Iterator<Item = Place> {
    let parent = operator(job, place).parent.map(|parent| (place.0, parent));
    let edges = job.vertices[place.0].inputs.iter().filter(move |_| parent.is_none());
    parent.into_iter().chain(edges.map(|edge| (edge.from, edge.from_operator)))
}

/// A partial phase hides from the final one whether its rows were retractions.
fn reads_retractions(job: &JobGraph, place: Place, mut inputs: impl Iterator<Item = Place>) -> bool {
    match &operator(job, place).operation {
        Operation::Aggregate(aggregate) => aggregate.input_updates,
        Operation::Watermark(_) => false,
        _ => inputs.any(|input| operator(job, input).updates),
    }
}

fn spec(job: &JobGraph, place: Place) -> Result<Option<StateSpec>> {
    let operator = operator(job, place);
    let chain = Chain { job, vertex: place.0 };
    let plain = |shape: String| StateSpec {
        uid: operator.uid.clone(),
        description: operator.name.clone(),
        shape,
        ..StateSpec::default()
    };
    Ok(Some(match &operator.operation {
        Operation::Source(source) => plain(format!("source {}", source.table.connector())),
        Operation::Values(_) => plain("values".into()),
        Operation::Upsert(plan) => {
            StateSpec { role: StateRole::Rows, ..plain(crate::upsert::shape(plan, &operator.columns)) }
        }
        Operation::Watermark(_) => plain("watermark".into()),
        Operation::Aggregate(plan) if plan.phase != Phase::Partial => {
            let kind = if plan.input_updates { "aggregate of changes" } else { "aggregate" };
            with_calls(plain(kind.into()), chain, place.1)?
        }
        Operation::Fold(_) => with_calls(plain("fold".into()), chain, place.1)?,
        Operation::WindowAggregate(plan) if plan.phase != Phase::Partial => {
            with_calls(plain(format!("window {}", plan.window.canonical())), chain, place.1)?
        }
        Operation::Rolling(plan) => {
            let shape = format!("rolling {}{}", plan.function.canonical(), by(plan.keys.iter().map(|key| &key.ty)));
            StateSpec { role: StateRole::Rows, parts: columns(operator), ..plain(shape) }
        }
        Operation::Join(plan) if plan.lookup_table().is_some() => return Ok(None),
        Operation::Join(plan) => {
            StateSpec { role: StateRole::Rows, ..plain(crate::join::shape(plan, job.side_columns(place.0, place.1))) }
        }
        Operation::Ordered(plan) => {
            let shape = crate::ordered::shape(plan) + &by(plan.keys.iter().map(|key| &operator.columns[*key].ty));
            StateSpec { role: StateRole::Rows, parts: columns(operator), ..plain(shape) }
        }
        Operation::Pattern(_) => {
            StateSpec { role: StateRole::Rows, parts: columns(operator), ..plain("pattern".into()) }
        }
        Operation::Process(plan) => {
            let (keys, state) =
                (plan.keys.iter().map(|key| &key.ty), plan.state.iter().map(|(variable, _)| &variable.ty));
            let waiting = plan.time.iter().flat_map(|_| &plan.columns).map(|column| &chain.input(place.1)[*column].ty);
            let shape = format!("process{} with state{} on rows{}", by(keys), by(state), by(waiting));
            StateSpec { role: StateRole::Rows, ..plain(shape) }
        }
        Operation::Aggregate(_) | Operation::WindowAggregate(_) => return Ok(None),
        Operation::Calc(_) | Operation::Unnest(_) | Operation::WindowAssign(_) | Operation::Sink(_) => return Ok(None),
    }))
}

fn with_calls(spec: StateSpec, chain: Chain, at: usize) -> Result<StateSpec> {
    let operator = operator(chain.job, (chain.vertex, at));
    let grouping = chain.grouping(at).ok_or_else(|| Fault::internal("a final phase has no partial one"))?;
    let (keys, is_window) =
        (&operator.columns[..grouping.keys.len()], !matches!(operator.operation, Operation::Aggregate(_)));
    let mut parts = columns(operator).split_off(keys.len());
    parts.truncate(grouping.calls.len());
    for (part, call) in parts.iter_mut().zip(grouping.calls) {
        part.description = call.display(grouping.input).to_string();
        // Only a window emits a group that has had no row since the restore.
        part.never_empty = is_window && !call.ty.nullable && !call.function.has_empty_result();
    }
    let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
    let description =
        if keys.is_empty() { spec.description } else { format!("{} by {}", spec.description, names.join(", ")) };
    let shape = spec.shape + &by(keys.iter().map(|key| &key.ty));
    Ok(StateSpec { role: StateRole::Calls, description, shape, parts, ..spec })
}

fn columns(operator: &JobOperator) -> Vec<StatePart> {
    let part = |(id, column): (String, &fuseline_expr::Field)| StatePart {
        id,
        description: column.name.clone(),
        ty: column.ty.kind.canonical(),
        never_empty: false,
    };
    operator.state_ids().into_iter().zip(&operator.columns).map(part).collect()
}

fn by<'a>(keys: impl Iterator<Item = &'a Type>) -> String {
    format!(" by ({})", keys.map(|ty| ty.kind.canonical()).collect::<Vec<_>>().join(", "))
}
