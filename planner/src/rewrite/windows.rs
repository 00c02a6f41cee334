//! Gets rid of window assignment, which repeats a row for each window that holds it.

use fuseline_expr::{ArithmeticOp, Expr, Field, TypeKind, Value, build};
use fuseline_plan::{
    Calc, Diagnostic, LogicalGraph, Node, NodeId, NodeKind, Operation, Window, WindowAssign, WindowShape, WindowTime,
};

use super::graph::{drop_unused, free_calc, identity, is_free, operation_mut, rebuild};
use super::references::{References, visit_columns};
use super::sessions;

/// Lets each aggregate over assigned windows read the unassigned rows, so that it adds a row to one
/// slice and not to every window. That cannot be if something between the two reads a window's bounds.
pub fn slice_aggregates(graph: LogicalGraph) -> Result<LogicalGraph, Diagnostic> {
    let sliced = rebuild(graph, |rebuilt, _, node| {
        let node = slice(rebuilt, &node).unwrap_or(node);
        rebuilt.add(node)
    });
    let sliced = drop_unused(sliced);
    refuse_assigned_processing_time(&sliced)?;
    Ok(sliced)
}

/// What a column between the assignment and the aggregate owes to the window.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Row,
    WindowEnd,
    OtherWindowValue,
}

/// The sliced form of `aggregate`, over copies of the Calcs before it; others may read the originals.
/// In the copies, a value of the window is NULL until it is pruned, and the event time comes last.
fn slice(graph: &mut LogicalGraph, aggregate: &Node) -> Option<Node> {
    let Some(Operation::WindowAggregate(windowed)) = aggregate.operation() else { return None };
    let WindowTime::Assigned { end } = windowed.time else { return None };
    let (assign_node, assign, calcs) = find_assignment(graph, aggregate.inputs[0])?;
    let mut sliced = aggregate.clone();
    if windowed.window.is_session() {
        sessions::group_by_partition(&mut sliced, &assign.keys, &calcs)?;
    }
    let mut input = assign_node.inputs[0];
    let row_columns = &graph.nodes[input].columns;
    let mut origins = vec![Origin::Row; row_columns.len()];
    origins.extend([Origin::OtherWindowValue, Origin::WindowEnd, Origin::OtherWindowValue]);

    let mut time = assign.time;
    let mut copies: Vec<Node> = Vec::new();
    for (node, calc) in calcs {
        let (mut calc, mut columns) = (calc.clone(), node.columns.clone());
        origins = blank_window_values(&mut calc, &origins)?;
        if let WindowTime::Event(column) = &mut time {
            let field = &copies.last().map_or(row_columns, |copy| &copy.columns)[*column];
            calc.projection.push(Expr::column(*column, field.ty.clone()));
            columns.push(field.clone());
            *column = columns.len() - 1;
        }
        copies.push(Node::new(Operation::Calc(calc), Vec::new(), columns, node.span));
    }

    // Processing time refers to no column, which leaves just what the keys and calls read.
    set_time(&mut sliced, WindowTime::Processing);
    let mut read = vec![false; origins.len()];
    References::of(&mut sliced.kind).mark(&mut read, 0);
    let reads_window = read.iter().zip(&origins).any(|(read, origin)| *read && *origin != Origin::Row);
    if reads_window || origins[end] != Origin::WindowEnd || assign.window != windowed.window {
        return None;
    }
    set_time(&mut sliced, time);
    for copy in copies {
        input = graph.add(Node { inputs: vec![input], ..copy });
    }
    sliced.inputs = vec![input];
    Some(if windowed.window.is_session() {
        sessions::with_start(graph, sliced, aggregate, windowed.keys.len())
    } else {
        sliced
    })
}

fn set_time(aggregate: &mut Node, time: WindowTime) {
    if let Some(Operation::WindowAggregate(aggregate)) = operation_mut(aggregate) {
        aggregate.time = time;
    }
}

type Calcs<'a> = Vec<(&'a Node, &'a Calc)>;

/// The assignment that `id` reads through Calcs alone, and those Calcs in the order of the rows.
fn find_assignment(graph: &LogicalGraph, id: NodeId) -> Option<(&Node, &WindowAssign, Calcs<'_>)> {
    let mut node = &graph.nodes[id];
    let mut calcs = Vec::new();
    while let Some(calc) = free_calc(node) {
        calcs.push((node, calc));
        node = &graph.nodes[node.inputs[0]];
    }
    calcs.reverse();
    match node.operation()? {
        Operation::WindowAssign(assign) if is_free(node) => Some((node, assign, calcs)),
        _ => None,
    }
}

/// Gives the origins of the Calc's columns, or `None` if its filter needs the window.
fn blank_window_values(calc: &mut Calc, origins: &[Origin]) -> Option<Vec<Origin>> {
    let origin_of = |expr: &Expr| {
        let mut of_row = true;
        visit_columns(expr, |column| of_row &= origins[column] == Origin::Row);
        expr.as_column().map_or(if of_row { Origin::Row } else { Origin::OtherWindowValue }, |column| origins[column])
    };
    if calc.filter.iter().any(|filter| origin_of(filter) != Origin::Row) {
        return None;
    }
    let blank = |expr: &mut Expr| {
        let origin = origin_of(expr);
        if origin != Origin::Row {
            *expr = Expr::literal(Value::Null, expr.ty.kind.clone());
        }
        origin
    };
    Some(calc.projection.iter_mut().map(blank).collect())
}

/// Assigned windows close by the watermark, which says nothing of processing time.
fn refuse_assigned_processing_time(graph: &LogicalGraph) -> Result<(), Diagnostic> {
    let mut by_clock: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let inherited = node.inputs.iter().any(|input| by_clock[*input]);
        let time = match node.operation() {
            Some(Operation::WindowAssign(assign)) => Some(assign.time),
            Some(Operation::WindowAggregate(aggregate)) => Some(aggregate.time),
            _ => None,
        };
        if inherited && matches!(time, Some(WindowTime::Assigned { .. })) {
            return Err(Diagnostic::new("an aggregate over processing-time windows must read them directly")
                .at(node.span)
                .label("its input uses the window's bounds, or passes through a UNION, an UNNEST or an aggregate")
                .help(
                    "use `window_start` and `window_end` only in GROUP BY, HAVING and the select list, outside \
                     aggregate calls, and do the rest before the window; or window on event time",
                ));
        }
        by_clock.push(time.map_or(inherited, |time| time == WindowTime::Processing));
    }
    Ok(())
}

/// Turns what is left of tumbling assignments into arithmetic, which is merged and compiled.
pub fn inline_tumbling(mut graph: LogicalGraph) -> LogicalGraph {
    for node in graph.nodes.iter_mut().filter(|node| is_free(node)) {
        if let Some(Operation::WindowAssign(assign)) = node.operation()
            && let Some(projection) = tumbling_projection(assign, &node.columns)
        {
            node.kind = NodeKind::from(Operation::Calc(Calc { filter: None, projection }));
        }
    }
    graph
}

/// Windows over instants follow the time zone, and are left to the operator.
fn tumbling_projection(assign: &WindowAssign, columns: &[Field]) -> Option<Vec<Expr>> {
    let Window { shape: WindowShape::Tumble { size }, offset } = assign.window else { return None };
    let WindowTime::Event(time) = assign.time else { return None };
    let (row_columns, window_columns) = columns.split_last_chunk::<3>()?;
    if !matches!(row_columns[time].ty.kind, TypeKind::Timestamp(_)) {
        return None;
    }
    let start = build::window_start(Expr::column(time, row_columns[time].ty.clone()), size, offset).ok()?;
    let after = |millis| {
        let interval = Expr::literal(Value::Int(millis), TypeKind::IntervalDayTime);
        build::arithmetic(ArithmeticOp::Add, start.clone(), interval).ok()
    };
    let bounds = [start.clone(), after(size)?, after(size - 1)?];
    let typed_alike = bounds.iter().zip(window_columns).all(|(bound, column)| bound.ty.kind == column.ty.kind);
    typed_alike.then(|| identity(row_columns).into_iter().chain(bounds).collect())
}
