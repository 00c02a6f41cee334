//! Turns a ranking that a filter bounds into a Top-N, which need not number every row.

use fuseline_expr::{CompareOp, Expr, ExprKind, Value};
use fuseline_plan::{LogicalGraph, Node, NodeId, Operation, Ordered, OverCall, Ranking, Top, Work};

use super::graph::{consumer_counts, free_calc, operation_mut, rebuild};
use super::merge::conjoin;

/// Also drops each OVER of which no call is read.
pub fn find_tops(mut graph: LogicalGraph) -> LogicalGraph {
    let consumers = consumer_counts(&graph);
    for id in 0..graph.nodes.len() {
        let Some(filter) = free_calc(&graph.nodes[id]).and_then(|calc| calc.filter.clone()) else { continue };
        let mut terms = match filter.kind {
            ExprKind::And(terms) => terms,
            _ => vec![filter],
        };
        let mut bounded = terms.iter().filter_map(Bounds::of).filter(|bounds| bounds.last < u64::MAX);
        let ranked = bounded.find_map(|it| Some((it.column, find_ranking(&graph, &consumers, id, it.column)?)));
        let Some((column, (ranked, ranking))) = ranked else { continue };
        let mut top = Top { ranking, first: 1, last: u64::MAX, shows_rank: true, is_limit: false };
        terms.retain(|term| {
            let Some(bounds) = Bounds::of(term).filter(|bounds| bounds.column == column) else { return true };
            (top.first, top.last) = (top.first.max(bounds.first), top.last.min(bounds.last));
            bounds.has_gaps
        });
        if let Some(Operation::Ordered(ordered)) = operation_mut(&mut graph.nodes[ranked]) {
            ordered.work = Work::Top(top);
        }
        if let Some(Operation::Calc(calc)) = operation_mut(&mut graph.nodes[id]) {
            calc.filter = terms.into_iter().map(Some).fold(None, conjoin);
        }
    }
    rebuild(graph, |rebuilt, _, node| match over_calls(&node) {
        Some([]) => node.inputs[0],
        _ => rebuilt.add(node),
    })
}

fn over_calls(node: &Node) -> Option<&[OverCall]> {
    let Some(Operation::Ordered(Ordered { work: Work::Over(over), .. })) = node.operation() else { return None };
    Some(&over.calls)
}

/// The OVER whose only call is the `column` that a Calc reads, if only Calcs lie between the two
/// and nothing else reads those rows.
fn find_ranking(
    graph: &LogicalGraph,
    consumers: &[usize],
    calc: NodeId,
    mut column: usize,
) -> Option<(NodeId, Ranking)> {
    let mut id = graph.nodes[calc].inputs[0];
    while consumers[id] == 1 {
        let node = &graph.nodes[id];
        if let Some([OverCall::Ranking(ranking)]) = over_calls(node) {
            return (column == node.columns.len() - 1).then_some((id, *ranking));
        }
        column = free_calc(node)?.projection[column].as_column()?;
        id = node.inputs[0];
    }
    None
}

/// The ranks that a test lets through.
struct Bounds {
    column: usize,
    first: u64,
    last: u64,
    has_gaps: bool,
}

impl Bounds {
    fn of(test: &Expr) -> Option<Self> {
        let number = |value: &Value| if let Value::Int(number) = value { Some(*number) } else { None };
        let (value, least, greatest) = match &test.kind {
            ExprKind::InList(value, list) => {
                (value, list.iter().filter_map(number).min()?, list.iter().filter_map(number).max()?)
            }
            ExprKind::Compare(op, left, right) => {
                let is_reversed = left.as_literal().is_some();
                let (value, limit) = if is_reversed { (right, left) } else { (left, right) };
                let limit = number(limit.as_literal()?)?;
                match (op, is_reversed) {
                    (CompareOp::Equal, _) => (value, limit, limit),
                    (CompareOp::LessOrEqual, false) | (CompareOp::GreaterOrEqual, true) => (value, 1, limit),
                    (CompareOp::Less, false) | (CompareOp::Greater, true) => (value, 1, limit.saturating_sub(1)),
                    (CompareOp::GreaterOrEqual | CompareOp::LessOrEqual, _) => (value, limit, i64::MAX),
                    (CompareOp::Greater | CompareOp::Less, _) => (value, limit.saturating_add(1), i64::MAX),
                    (CompareOp::NotEqual | CompareOp::Distinct, _) => return None,
                }
            }
            _ => return None,
        };
        Some(Self {
            column: value.as_column()?,
            first: least.max(1).unsigned_abs(),
            last: if greatest == i64::MAX { u64::MAX } else { greatest.max(0).unsigned_abs() },
            has_gaps: matches!(test.kind, ExprKind::InList(..)),
        })
    }
}

/// Stops adding the columns that are not in `emits`.
pub(super) fn trim(ordered: &mut Ordered, emits: &[bool]) {
    let mut added = emits[emits.len() - ordered.added_columns()..].iter();
    match &mut ordered.work {
        Work::Sort => {}
        Work::Top(top) => top.shows_rank = added.next() == Some(&true),
        Work::Over(over) => over.calls.retain(|_| added.next() == Some(&true)),
    }
}
