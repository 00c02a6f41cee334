//! Puts each condition around a join where it costs least: below the join, in its keys, or in what
//! it tests of each pair.
//!
//! Invariant: a term that can fail never moves ahead of one that relates the two sides, so a row
//! that the join would have ruled out raises no error.

use fuseline_expr::{CompareOp, Expr, ExprKind, Field, as_keys, build};
use fuseline_plan::{Calc, Join, JoinKey, JoinKind, LogicalGraph, Node, NodeId, Operation, Side};

use super::graph::{consumer_counts, free_calc, identity, operation_mut, rebuild};

/// What is still to be done on one input of a node: a filter, and then columns to append.
#[derive(Clone, Default)]
struct Inlet {
    terms: Vec<Expr>,
    computed: Vec<Expr>,
}

pub fn place_conditions(mut graph: LogicalGraph) -> LogicalGraph {
    let (consumers, near_join) = (consumer_counts(&graph), near_joins(&graph));
    let mut inlets: Vec<Vec<Inlet>> = graph.nodes.iter().map(|it| vec![Inlet::default(); it.inputs.len()]).collect();
    let mut readers = vec![None; graph.nodes.len()];
    for id in (0..graph.nodes.len()).rev() {
        let inputs = graph.nodes[id].inputs.clone();
        inputs.iter().enumerate().for_each(|(position, input)| readers[*input] = Some((id, position)));
        if !near_join[id] {
            continue;
        }
        let reader = readers[id].filter(|_| consumers[id] == 1);
        let mut above = reader.map(|(id, at)| std::mem::take(&mut inlets[id][at].terms)).unwrap_or_default();
        let widths: Vec<usize> = inputs.iter().map(|input| graph.nodes[*input].columns.len()).collect();
        match operation_mut(&mut graph.nodes[id]) {
            Some(Operation::Join(join)) => inlets[id] = place(join, &mut above, [widths[0], widths[1]]).into(),
            Some(Operation::Calc(calc)) => {
                let terms = &mut inlets[id][0].terms;
                terms.extend(calc.filter.take().into_iter().flat_map(Expr::into_terms));
                terms.extend(lower(&mut above, &|column| calc.projection[column].as_column(), true));
            }
            Some(Operation::Unnest(unnest)) => {
                inlets[id][0].terms = lower(&mut above, &|column| unnest.keep.get(column).copied(), false);
            }
            _ => {}
        }
        if let Some((id, at)) = reader {
            inlets[id][at].terms = above;
        }
    }
    rebuild(graph, |rebuilt, id, mut node| {
        for (input, inlet) in node.inputs.iter_mut().zip(std::mem::take(&mut inlets[id])) {
            *input = inlet.add_to(rebuilt, *input);
        }
        rebuilt.add(node)
    })
}

/// For each node, whether it is a join, or a filter on it can sink to one.
fn near_joins(graph: &LogicalGraph) -> Vec<bool> {
    let mut near: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        near.push(match node.operation() {
            Some(Operation::Join(_)) => true,
            Some(Operation::Unnest(_)) => near[node.inputs[0]],
            _ => free_calc(node).is_some() && near[node.inputs[0]],
        });
    }
    near
}

/// Takes out the terms that read only columns which have an `origin`, and makes them read that.
/// One that can fail goes only if the node `keeps_all` rows and no earlier term stays.
fn lower(terms: &mut Vec<Expr>, origin: &dyn Fn(usize) -> Option<usize>, keeps_all: bool) -> Vec<Expr> {
    let mut lowered = Vec::new();
    for term in std::mem::take(terms) {
        let is_stuck = term.contains(&|part| part.as_column().is_some_and(|column| origin(column).is_none()));
        if is_stuck || !term.is_deterministic() || (term.can_fail() && !(keeps_all && terms.is_empty())) {
            terms.push(term);
        } else {
            lowered.push(term.renumbered(&|column| origin(column).unwrap_or(column)));
        }
    }
    lowered
}

/// Takes what it can of the filter `above` a join, and deals the join's condition out.
fn place(join: &mut Join, above: &mut Vec<Expr>, widths: [usize; 2]) -> [Inlet; 2] {
    let origin = |join: &Join, column: usize| join.emit.get(column).map(|at| Side::locate(*at, widths[0]));
    for side in Side::BOTH {
        let is_padding = |column| origin(join, column).is_some_and(|(from, _)| from == side);
        if above.iter().any(|term| rejects_nulls(term, &is_padding)) {
            join.kind = without_padding(join.kind, side);
        }
    }
    let mut inlets = [Inlet::default(), Inlet::default()];
    let mut terms: Vec<Expr> = join.condition.take().into_iter().flat_map(Expr::into_terms).collect();
    if join.kind == JoinKind::Inner {
        terms.extend(lower(above, &|column| join.emit.get(column).copied(), true));
    }
    for side in
        Side::BOTH.into_iter().filter(|side| !join.kind.keeps_unmatched(side.other()) && !has_versions(join, *side))
    {
        let on_side = |column| origin(join, column).filter(|(from, _)| *from == side).map(|(_, at)| at);
        let keeps_all = join.kind.gives_pairs() && join.kind.keeps_unmatched(side);
        inlets[side as usize].terms = lower(above, &on_side, keeps_all);
    }
    let mut dealer = Dealer { join, widths, inlets, residual: Vec::new(), shielded: false };
    dealer.shielded = !dealer.join.keys.is_empty();
    terms.into_iter().for_each(|term| dealer.deal(term));
    dealer.finish()
}

/// Versions must not be filtered, as an older one would take the place of one that is dropped.
fn has_versions(join: &Join, side: Side) -> bool {
    side == Side::Right && join.is_temporal()
}

/// Whether a term is never TRUE when the columns that pass the test are all NULL.
fn rejects_nulls(term: &Expr, is_null: &dyn Fn(usize) -> bool) -> bool {
    match &term.kind {
        ExprKind::Not(negated) if matches!(negated.kind, ExprKind::IsNull(_)) => {
            gives_null(negated.operands()[0], is_null)
        }
        ExprKind::And(terms) => terms.iter().any(|term| rejects_nulls(term, is_null)),
        ExprKind::Or(terms) => terms.iter().all(|term| rejects_nulls(term, is_null)),
        _ => gives_null(term, is_null),
    }
}

fn gives_null(expr: &Expr, is_null: &dyn Fn(usize) -> bool) -> bool {
    let is_strict = match &expr.kind {
        ExprKind::Column(column) => return is_null(*column),
        ExprKind::Compare(op, ..) => *op != CompareOp::Distinct,
        ExprKind::Call { function, .. } => ["LIKE", "LOWER", "UPPER"].contains(&function.as_str()),
        ExprKind::Cast { .. } | ExprKind::Arithmetic(..) | ExprKind::Negate(_) | ExprKind::Not(_) => true,
        ExprKind::InList(..) | ExprKind::Field(..) | ExprKind::Extract(..) => true,
        _ => false,
    };
    is_strict && expr.operands().into_iter().any(|operand| gives_null(operand, is_null))
}

/// The kind of join that lacks the rows in which `side` is padding.
fn without_padding(kind: JoinKind, side: Side) -> JoinKind {
    match (kind, side) {
        (JoinKind::Left, Side::Right) | (JoinKind::Right, Side::Left) => JoinKind::Inner,
        (JoinKind::Full, Side::Right) => JoinKind::Right,
        (JoinKind::Full, Side::Left) => JoinKind::Left,
        _ => kind,
    }
}

/// Sorts the terms of a join's condition, in their order.
struct Dealer<'a> {
    join: &'a mut Join,
    widths: [usize; 2],
    inlets: [Inlet; 2],
    residual: Vec<Expr>,
    /// Whether an earlier term rules rows out in a way that neither input can tell alone.
    shielded: bool,
}

impl Dealer<'_> {
    fn deal(&mut self, term: Expr) {
        let may_move = term.is_deterministic() && !(self.shielded && term.can_fail());
        match self.side_of(&term).filter(|_| may_move) {
            Some(side) if self.join.kind.keeps_unmatched(side) || has_versions(self.join, side) => {
                self.residual.push(term)
            }
            Some(side) => {
                let term = self.within(side, term);
                self.inlets[side as usize].terms.push(term);
            }
            None => {
                if !may_move || self.add_key(&term).is_none() {
                    self.residual.push(term);
                }
                self.shielded = true;
            }
        }
    }

    fn add_key(&mut self, term: &Expr) -> Option<()> {
        let (mut operands, nulls_match) = term.as_equality()?;
        match (self.side_of(operands[0])?, self.side_of(operands[1])?) {
            (Side::Left, Side::Right) => {}
            (Side::Right, Side::Left) => operands.reverse(),
            _ => return None,
        }
        let [left, right] = as_keys(operands)?;
        let columns = [self.key_column(Side::Left, left), self.key_column(Side::Right, right)];
        self.join.keys.push(JoinKey { columns, nulls_match });
        Some(())
    }

    /// A key that can fail is NULL in the rows that earlier terms about its side rule out.
    fn key_column(&mut self, side: Side, mut key: Expr) -> usize {
        let guards = self.residual.iter().filter(|term| key.can_fail() && self.side_of(term) == Some(side));
        if let Some(guard) = Expr::all_of(guards.cloned().collect()) {
            key = build::case(vec![(guard, key)], None).expect("a term is a condition");
        }
        let key = self.within(side, key);
        key.as_column().unwrap_or_else(|| {
            let computed = &mut self.inlets[side as usize].computed;
            computed.push(key);
            self.widths[side as usize] + computed.len() - 1
        })
    }

    /// The one side that an expression reads.
    fn side_of(&self, expr: &Expr) -> Option<Side> {
        let reads =
            |side| expr.contains(&|it| it.as_column().is_some_and(|at| Side::locate(at, self.widths[0]).0 == side));
        match Side::BOTH.map(reads) {
            [true, false] => Some(Side::Left),
            [false, true] => Some(Side::Right),
            _ => None,
        }
    }

    fn within(&self, side: Side, expr: Expr) -> Expr {
        expr.renumbered(&|column| if side == Side::Left { column } else { column - self.widths[0] })
    }

    /// The left side's computed keys come between the two sides' columns.
    fn finish(self) -> [Inlet; 2] {
        let (left_width, added) = (self.widths[0], self.inlets[0].computed.len());
        let moved = |column: usize| if column < left_width { column } else { column + added };
        self.join.condition = Expr::all_of(self.residual).map(|condition| condition.renumbered(&moved));
        self.join.emit.iter_mut().for_each(|column| *column = moved(*column));
        self.inlets
    }
}

impl Inlet {
    fn add_to(self, graph: &mut LogicalGraph, input: NodeId) -> NodeId {
        if self.terms.is_empty() && self.computed.is_empty() {
            return input;
        }
        let Node { columns, span, .. } = &graph.nodes[input];
        let named = self.computed.iter().map(|key| Field::new(key.display(columns).to_string(), key.ty.clone()));
        let output = columns.iter().cloned().chain(named).collect();
        let calc = Calc { filter: Expr::all_of(self.terms), projection: [identity(columns), self.computed].concat() };
        graph.add(Node::new(Operation::Calc(calc), vec![input], output, *span))
    }
}
