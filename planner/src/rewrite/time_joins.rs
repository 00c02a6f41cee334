//! Settles the right side of each join FOR SYSTEM_TIME, once all else has been rewritten.

use fuseline_expr::{CompareOp, Expr, ExprKind, Field, TypeKind, build};
use fuseline_plan::{
    Calc, Diagnostic, Join, JoinKey, JoinTime, LogicalGraph, LookupTable, Node, NodeId, NodeKind, Operation, Span,
};

use super::graph::{drop_unused, identity};

const VERSIONED: &str = "give the table a PRIMARY KEY and a WATERMARK, or join a view that keeps each key's latest row: \
                         ROW_NUMBER() OVER (PARTITION BY key ORDER BY event_time DESC) = 1";

pub fn settle(mut graph: LogicalGraph) -> Result<LogicalGraph, Diagnostic> {
    for id in 0..graph.nodes.len() {
        let (earlier, [node, ..]) = graph.nodes.split_at_mut(id) else { continue };
        let NodeKind::Operation(operation) = &mut node.kind else { continue };
        let Operation::Join(join) = &mut **operation else { continue };
        match join.time {
            Some(JoinTime::Temporal { times }) => keep_primary_key(join, times[1], earlier, &node.inputs, node.span)?,
            Some(JoinTime::Lookup(None)) => {
                join.time = Some(JoinTime::Lookup(Some(lookup_table(earlier, node.inputs[1], node.span)?.into())));
                node.inputs.truncate(1);
            }
            _ => {}
        }
    }
    Ok(drop_unused(graph))
}

/// The node that `id` reads through Calcs and a changelog's normalization, and those Calcs, the last first.
fn origin(nodes: &[Node], mut id: NodeId) -> (&Node, Vec<&Calc>) {
    let mut calcs = Vec::new();
    loop {
        match nodes[id].operation() {
            Some(Operation::Calc(calc)) => calcs.push(calc),
            Some(Operation::Upsert(_)) => {}
            _ => return (&nodes[id], calcs),
        }
        id = nodes[id].inputs[0];
    }
}

fn lookup_table(nodes: &[Node], input: NodeId, span: Option<Span>) -> Result<LookupTable, Diagnostic> {
    let (origin, calcs) = origin(nodes, input);
    let Some(Operation::Source(source)) = origin.operation() else {
        return Err(Diagnostic::new("a lookup join needs a table, or a view that only filters and projects one")
            .at(span)
            .help("leave out FOR SYSTEM_TIME for a plain JOIN, or join AS OF an event time"));
    };
    let mut source = source.clone();
    let filter = source.filter.take().map(|test| Calc { filter: Some(test), projection: identity(&origin.columns) });
    let steps = filter.into_iter().chain(calcs.into_iter().rev().cloned()).collect();
    Ok(LookupTable { source, read: origin.columns.clone(), steps, columns: nodes[input].columns.clone() })
}

/// What makes the rows of a node the versions of a table.
struct Versions {
    /// The name of each column of the primary key, and its position unless nothing reads it.
    key: Vec<(String, Option<usize>)>,
    /// `None` in batch mode, where sources have no watermarks.
    time: Option<usize>,
    is_filtered: bool,
}

fn versions(node: &Node) -> Option<Versions> {
    match node.operation()? {
        Operation::Source(source) if !source.table.primary_key.is_empty() => {
            let part = |at: &usize| (source.table.columns[*at].name.clone(), source.read.binary_search(at).ok());
            Some(Versions {
                key: source.table.primary_key.iter().map(part).collect(),
                time: source.event_time.as_ref().map(|time| time.watermark.column),
                is_filtered: source.filter.is_some(),
            })
        }
        Operation::Ordered(ordered) => Some(Versions {
            key: ordered.keys.iter().map(|at| (node.columns[*at].name.clone(), Some(*at))).collect(),
            time: Some(ordered.version_time()?),
            is_filtered: false,
        }),
        _ => None,
    }
}

/// A version is found by its primary key alone. Any other equality only tests the one that is found.
fn keep_primary_key(
    join: &mut Join,
    time: usize,
    nodes: &[Node],
    inputs: &[NodeId],
    span: Option<Span>,
) -> Result<(), Diagnostic> {
    let refuse = |problem: &str, help: &str| Diagnostic::new(format!("a temporal join {problem}")).at(span).help(help);
    let (origin, calcs) = origin(nodes, inputs[1]);
    let trace = |column: usize| calcs.iter().try_fold(column, |column, calc| passed_on(&calc.projection[column]));
    let Some(versions) = versions(origin).filter(|it| it.time.is_none() || trace(time) == it.time) else {
        return Err(refuse("needs a versioned table, which has a primary key and an event time", VERSIONED));
    };
    if versions.is_filtered || calcs.iter().any(|calc| calc.filter.is_some()) {
        let problem = "cannot read a filter on a versioned table, as a dropped version would leave an older one valid";
        return Err(refuse(problem, "move the filter into the join's ON"));
    }
    let mut others = std::mem::take(&mut join.keys);
    for (name, column) in versions.key {
        let Some(at) = others.iter().position(|key| column.is_some() && trace(key.columns[1]) == column) else {
            let help = format!("add an equality to ON, with the table's `{name}` alone on one side");
            return Err(refuse(&format!("must match the whole primary key, but leaves out `{name}`"), &help));
        };
        join.keys.push(others.remove(at));
    }
    let sides = [0, 1].map(|side| &nodes[inputs[side]].columns[..]);
    let tests = others.into_iter().map(|key| equality(key, sides));
    join.condition = Expr::all_of(tests.chain(join.condition.take()).collect());
    Ok(())
}

/// The column that an expression gives, as it is or as a wider exact number.
fn passed_on(expr: &Expr) -> Option<usize> {
    match &expr.kind {
        ExprKind::Cast { input, .. }
            if digits(input).zip(digits(expr)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1) =>
        {
            passed_on(input)
        }
        _ => expr.as_column(),
    }
}

/// How many digits an exact number has before and after its point.
fn digits(expr: &Expr) -> Option<(u8, u8)> {
    Some(match expr.ty.kind {
        TypeKind::TinyInt => (3, 0),
        TypeKind::SmallInt => (5, 0),
        TypeKind::Int => (10, 0),
        TypeKind::BigInt => (19, 0),
        TypeKind::Decimal { precision, scale } => (precision - scale, scale),
        _ => return None,
    })
}

fn equality(JoinKey { columns: [left, right], nulls_match }: JoinKey, sides: [&[Field]; 2]) -> Expr {
    let (left, right) = (
        Expr::column(left, sides[0][left].ty.clone()),
        Expr::column(sides[0].len() + right, sides[1][right].ty.clone()),
    );
    let test = if nulls_match {
        build::compare(CompareOp::Distinct, left, right).and_then(build::not)
    } else {
        build::compare(CompareOp::Equal, left, right)
    };
    test.expect("the columns of a key were compared before")
}
