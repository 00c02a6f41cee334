//! Rids a subquery of the columns that it reads of the query around it, so that it can be joined.
//!
//! Filters and projections that read them are pulled up, out of the subquery. Where that is not
//! enough, a node is run once for each distinct value of those columns: it is joined with that domain.

use std::collections::{BTreeSet, HashMap};

use fuseline_expr::{AggregateCall, AggregateFunction, CompareOp, Expr, Field, TypeKind, Value, build};
use fuseline_plan::{
    Aggregate, Clock, Join, JoinKind, Node, NodeId, NodeKind, Operation, Ordered, OverCall, Side, Span, Unnest, Work,
};

use super::marker::{Marker, outer_column, substitute};
use super::{Binder, Column, Item, Relation};
use crate::Result;
use crate::sql::refusal::unsupported;

/// For one outer row, a subquery is the `values` of those of the `rows` that meet the `terms`. The
/// expressions read the columns of `rows`, and the outer row through markers.
#[derive(Clone)]
pub(super) struct Pulled {
    pub rows: Relation,
    pub terms: Vec<Expr>,
    pub values: Vec<Expr>,
    /// Set for an aggregate without keys, which has a row even if no row meets the terms: then the
    /// columns are NULL. It holds the filters that follow the aggregate.
    pub having: Option<Vec<Expr>>,
}

/// A node's own columns, and then those that `terms` compare with the outer row.
struct Tied {
    rows: Relation,
    terms: Vec<Expr>,
}

pub(super) struct Decorrelator<'a, 'b> {
    binder: &'a mut Binder<'b>,
    outer: &'a Relation,
    level: usize,
    span: Span,
    /// The outer columns that are read.
    read: Vec<usize>,
    domain: Option<Relation>,
    pulled: HashMap<NodeId, Pulled>,
}

impl<'a, 'b> Decorrelator<'a, 'b> {
    pub fn new(binder: &'a mut Binder<'b>, outer: &'a Relation, level: usize, span: Span) -> Self {
        Self { binder, outer, level, span, read: Vec::new(), domain: None, pulled: HashMap::new() }
    }

    /// The subquery's own nodes are those from `first` on. If it stands for a value, even an
    /// uncorrelated aggregate must be seen for what it is, so that a COUNT of no rows is 0.
    pub fn pull(&mut self, root: NodeId, first: NodeId, is_value: bool) -> Result<Pulled> {
        let mut pending = self.correlated(root, first);
        let nodes = &self.binder.graph.nodes;
        let below =
            |id: &NodeId| matches!(nodes[*id].operation(), Some(Operation::Calc(_))).then(|| nodes[*id].inputs[0]);
        let top: Vec<NodeId> = std::iter::successors(Some(root), below).collect();
        if is_value
            && matches!(nodes[top[top.len() - 1]].operation(), Some(Operation::Aggregate(it)) if it.keys.is_empty())
        {
            pending.extend(top);
        }
        for id in pending {
            let pulled = self.step(self.binder.graph.nodes[id].clone())?;
            pulled.terms.iter().chain(&pulled.values).try_for_each(|expr| build::check_size(expr, 1))?;
            self.pulled.insert(id, pulled);
        }
        Ok(self.input(root))
    }

    /// The same subquery in a form that has no `having`.
    pub fn without_having(&mut self, pulled: Pulled) -> Result<Pulled> {
        if pulled.having.is_none() {
            return Ok(pulled);
        }
        let width = pulled.values.len();
        let Tied { rows, terms } = self.per_domain(pulled)?;
        Ok(Pulled { values: columns_at(&rows, 0..width), rows, terms, having: None })
    }

    /// The nodes under `root` that depend on the outer row. Notes which of its columns they read.
    fn correlated(&mut self, root: NodeId, first: NodeId) -> BTreeSet<NodeId> {
        let nodes = &self.binder.graph.nodes;
        let mut used = BTreeSet::from([root]);
        for id in (first..=root).rev() {
            if used.contains(&id) {
                used.extend(&nodes[id].inputs);
            }
        }
        let mut correlated = BTreeSet::new();
        for &id in used.range(first..) {
            let known = self.read.len();
            for expr in nodes[id].operation().map(expressions).unwrap_or_default() {
                expr.walk(&mut |part| self.read.extend(outer_column(part, self.level)));
            }
            if self.read.len() > known || nodes[id].inputs.iter().any(|input| correlated.contains(input)) {
                correlated.insert(id);
            }
        }
        self.read.sort_unstable();
        self.read.dedup();
        correlated
    }

    fn input(&self, id: NodeId) -> Pulled {
        self.pulled.get(&id).cloned().unwrap_or_else(|| {
            let rows = self.binder.relation_of(id);
            Pulled { values: columns_at(&rows, 0..rows.columns.len()), rows, terms: Vec::new(), having: None }
        })
    }

    fn is_outer(&self, expr: &Expr) -> bool {
        expr.contains(&|part| outer_column(part, self.level).is_some())
    }

    fn step(&mut self, node: Node) -> Result<Pulled> {
        let mut input = self.input(node.inputs[0]);
        match node.operation() {
            None => self.union(&node),
            Some(Operation::Calc(calc)) => {
                let inline = |expr: &Expr| inlined(expr, &input.values);
                let terms = calc.filter.iter().flat_map(|filter| inline(filter).into_terms());
                input.having.as_mut().unwrap_or(&mut input.terms).extend(terms);
                Ok(Pulled { values: calc.projection.iter().map(inline).collect(), ..input })
            }
            Some(Operation::Aggregate(aggregate)) => self.aggregate(aggregate.clone(), input, &node.columns),
            Some(Operation::Ordered(ordered)) => self.ordered(ordered.clone(), input, &node.columns),
            Some(Operation::Unnest(unnest)) => self.unnest(unnest.clone(), input, &node.columns),
            Some(Operation::Join(join)) if join.time.is_none() && !join.kind.keeps_unmatched(Side::Right) => {
                self.join(join.clone(), &node)
            }
            Some(_) => Err(unsupported(
                "a column of the outer query under a window, a pattern, or a RIGHT, FULL or time-bounded join,",
                "compare it in the subquery's outermost WHERE",
            )
            .at(node.span)),
        }
    }

    /// It groups by what it is tied by, too.
    fn aggregate(&mut self, mut aggregate: Aggregate, input: Pulled, fields: &[Field]) -> Result<Pulled> {
        let (width, keys) = (input.values.len(), aggregate.keys.len());
        let operands = aggregate.calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter));
        let tied = self.tie_for(operands.collect(), input)?;
        aggregate.keys.extend(width..tied.rows.columns.len());
        let empty_results: Vec<_> = aggregate.calls.iter().map(empty_result).collect();
        let mut pulled = self.carry(Operation::Aggregate(aggregate), tied, width, fields, keys);
        if keys == 0 {
            for (value, empty) in pulled.values.iter_mut().zip(empty_results) {
                value.ty.nullable = true;
                if let Some(empty) = empty {
                    *value = build::coalesce(vec![value.clone(), empty])?;
                }
            }
            pulled.having = Some(Vec::new());
        }
        Ok(pulled)
    }

    /// It is partitioned by what it is tied by, too. So a LIMIT becomes a Top-N.
    fn ordered(&mut self, mut ordered: Ordered, input: Pulled, fields: &[Field]) -> Result<Pulled> {
        let (width, mut operands) = (input.values.len(), Vec::new());
        match &mut ordered.work {
            Work::Over(over) => operands.extend(over.calls.iter_mut().flat_map(|call| call.expressions_mut())),
            Work::Top(top) => top.is_limit &= ordered.order.is_empty(),
            Work::Sort => {}
        }
        let tied = self.tie_for(operands, input)?;
        ordered.keys.extend(width..tied.rows.columns.len());
        // Rows that went through a join with the domain are in no order of time.
        if self.domain.is_some() {
            (ordered.clock, ordered.window) = (ordered.clock.filter(|clock| *clock != Clock::Event), None);
        }
        Ok(self.carry(Operation::Ordered(ordered), tied, width, fields, width))
    }

    fn unnest(&mut self, mut unnest: Unnest, input: Pulled, fields: &[Field]) -> Result<Pulled> {
        let (width, kept) = (input.values.len(), unnest.keep.len());
        let tied = self.tie_for(vec![&mut unnest.collection], input)?;
        unnest.keep.extend(width..tied.rows.columns.len());
        Ok(self.carry(Operation::Unnest(unnest), tied, width, fields, kept))
    }

    fn union(&mut self, node: &Node) -> Result<Pulled> {
        let inputs = node.inputs.iter().map(|input| self.per_domain(self.input(*input)));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (nodes, width) = (inputs.iter().map(|input| input.rows.node).collect(), node.columns.len());
        Ok(self.carry_all(NodeKind::Union, nodes, inputs.swap_remove(0), width, &node.columns, width))
    }

    /// Rows meet only those for the same outer values.
    fn join(&mut self, mut join: Join, node: &Node) -> Result<Pulled> {
        let [left, right] = [0, 1].map(|side| self.input(node.inputs[side]));
        let (widths, added) = ([left.values.len(), right.values.len()], self.read.len());
        let left = self.per_domain(left)?;
        let mut right_node = node.inputs[1];
        if self.pulled.contains_key(&right_node) {
            right_node = self.per_domain(right)?.rows.node;
            let key = |at| fuseline_plan::JoinKey { columns: widths.map(|width| width + at), nulls_match: true };
            join.keys.extend((0..added).map(key));
        }
        let moved = |column: usize| if column < widths[0] { column } else { column + added };
        join.condition = join.condition.map(|condition| condition.renumbered(&moved));
        join.condition.iter_mut().for_each(|condition| self.read_domain(condition, widths[0]));
        let emitted = join.emit.len();
        join.emit = join.emit.into_iter().map(moved).chain(widths[0]..widths[0] + added).collect();
        let inputs = vec![left.rows.node, right_node];
        Ok(self.carry_all(Operation::Join(join).into(), inputs, left, widths[0], &node.columns, emitted))
    }

    fn carry(&mut self, operation: Operation, tied: Tied, width: usize, fields: &[Field], at: usize) -> Pulled {
        self.carry_all(operation.into(), vec![tied.rows.node], tied, width, fields, at)
    }

    /// Adds a node that gives its `fields` with the columns of `tied` from `width` on put in `at` a place.
    fn carry_all(
        &mut self,
        kind: NodeKind,
        inputs: Vec<NodeId>,
        tied: Tied,
        width: usize,
        fields: &[Field],
        at: usize,
    ) -> Pulled {
        let mut columns: Vec<_> = fields.iter().cloned().map(Column::plain).collect();
        let ties = tied.rows.columns[width..].iter().map(|column| Column::plain(column.field.clone()));
        let end = at + ties.len();
        columns.splice(at..at, ties);
        let rows = self.binder.add(kind, inputs, columns, self.span);
        let terms = tied.terms.into_iter().map(|term| term.renumbered(&|column| column - width + at)).collect();
        Pulled { values: columns_at(&rows, (0..at).chain(end..rows.columns.len())), rows, terms, having: None }
    }

    /// Ties the input of an operation, and makes its `operands` read the outer columns from there.
    fn tie_for(&mut self, operands: Vec<&mut Expr>, input: Pulled) -> Result<Tied> {
        let width = input.values.len();
        let tied = if operands.iter().any(|it| self.is_outer(it)) { self.per_domain(input)? } else { self.tie(input)? };
        operands.into_iter().for_each(|operand| self.read_domain(operand, width));
        Ok(tied)
    }

    /// Computes the values and, if only equalities tie them to the outer row, the inner sides of those.
    fn tie(&mut self, pulled: Pulled) -> Result<Tied> {
        let (ties, filter): (Vec<_>, _) = pulled.terms.iter().cloned().partition(|term| self.is_outer(term));
        let equalities: Option<Vec<_>> = ties.iter().map(|term| self.as_tie(term)).collect();
        let is_plain = pulled.having.is_none() && !pulled.values.iter().any(|value| self.is_outer(value));
        let Some(equalities) = equalities.filter(|_| is_plain) else { return self.per_domain(pulled) };
        let (mut values, mut terms) = (pulled.values, Vec::new());
        for ([inner, outer], nulls_match) in equalities {
            terms.push(equal(Expr::column(values.len(), inner.ty.clone()), outer.clone(), nulls_match)?);
            values.push(inner.clone());
        }
        Ok(Tied { rows: self.compute(&pulled.rows, filter, values), terms })
    }

    /// The inner and the outer side of an equality.
    fn as_tie<'e>(&self, term: &'e Expr) -> Option<([&'e Expr; 2], bool)> {
        let ([first, second], nulls_match) = term.as_equality()?;
        let [inner, outer] = if self.is_outer(first) { [second, first] } else { [first, second] };
        let is_apart = !self.is_outer(inner) && !outer.contains(&|part| part.as_column().is_some());
        is_apart.then_some(([inner, outer], nulls_match))
    }

    /// Computes the values for each row of the domain, whose columns follow them.
    fn per_domain(&mut self, pulled: Pulled) -> Result<Tied> {
        let domain = self.domain()?;
        let (width, added) = (pulled.values.len(), self.read.len());
        let paired = |exprs: Vec<Expr>| -> Vec<Expr> {
            let mut exprs: Vec<_> = exprs.into_iter().map(|expr| expr.renumbered(&|at| added + at)).collect();
            exprs.iter_mut().for_each(|expr| self.read_domain(expr, 0));
            exprs
        };
        let kind = if pulled.having.is_some() { JoinKind::Left } else { JoinKind::Inner };
        let [terms, values, having] = [pulled.terms, pulled.values, pulled.having.unwrap_or_default()].map(paired);
        self.binder.count_join(self.span)?;
        let pairs = self.binder.regular_join(kind, [&domain, &pulled.rows], terms, self.span);
        let rows = self.compute(&pairs, having, [values, columns_at(&domain, 0..added)].concat());
        let tie = |(inner, column): (Expr, &usize)| {
            let outer = Marker::Outer { level: self.level, column: *column }.expr(Vec::new(), inner.ty.clone());
            equal(inner, outer, true)
        };
        let terms = columns_at(&rows, width..width + added).into_iter().zip(&self.read).map(tie);
        Ok(Tied { terms: terms.collect::<Result<_>>()?, rows })
    }

    /// The distinct values of the outer columns that are read.
    fn domain(&mut self) -> Result<Relation> {
        if let Some(domain) = &self.domain {
            return Ok(domain.clone());
        }
        let mut read = self.compute(self.outer, Vec::new(), columns_at(self.outer, self.read.iter().copied()));
        read.columns = read.columns.into_iter().map(|column| Column::plain(column.field)).collect();
        Ok(self.domain.insert(self.binder.distinct(&read, self.span)?).clone())
    }

    /// Makes an expression read the outer columns from the domain's, which start at `first`.
    fn read_domain(&self, expr: &mut Expr, first: usize) {
        substitute(expr, &|part| {
            let at = self.read.binary_search(&outer_column(part, self.level)?).ok()?;
            Some(Expr::column(first + at, part.ty.clone()))
        });
    }

    fn compute(&mut self, rows: &Relation, terms: Vec<Expr>, values: Vec<Expr>) -> Relation {
        let fields: Vec<_> = rows.columns.iter().map(|column| column.field.clone()).collect();
        let item = |expr: Expr| {
            let name = expr.as_column().map_or_else(|| expr.display(&fields).to_string(), |at| fields[at].name.clone());
            Item { expr, name, span: self.span }
        };
        let items = values.into_iter().map(item).collect();
        self.binder.calc(rows, Expr::all_of(terms), items, self.span)
    }
}

/// What a call gives for no rows, unless that is NULL.
fn empty_result(call: &AggregateCall) -> Option<Expr> {
    let value = match (call.function, &call.ty.kind) {
        (AggregateFunction::Collect, _) => Value::List(Vec::new()),
        (AggregateFunction::JsonArrayAgg, _) => Value::Text("[]".into()),
        (AggregateFunction::JsonObjectAgg, _) => Value::Text("{}".into()),
        (_, TypeKind::Decimal { .. }) => Value::Decimal(0),
        (_, TypeKind::Float | TypeKind::Double) => Value::Float(0.0),
        _ => Value::Int(0),
    };
    call.function.has_empty_result().then(|| Expr::literal(value, call.ty.kind.clone()))
}

/// The expressions that can read outer columns. The planner refuses one that is anywhere else.
fn expressions(operation: &Operation) -> Vec<&Expr> {
    match operation {
        Operation::Calc(calc) => calc.filter.iter().chain(&calc.projection).collect(),
        Operation::Aggregate(it) => {
            it.calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter)).collect()
        }
        Operation::Ordered(Ordered { work: Work::Over(over), .. }) => {
            over.calls.iter().flat_map(over_operands).collect()
        }
        Operation::Unnest(unnest) => vec![&unnest.collection],
        Operation::Join(join) => join.condition.iter().collect(),
        _ => Vec::new(),
    }
}

fn over_operands(call: &OverCall) -> Vec<&Expr> {
    match call {
        OverCall::Aggregate(call) => call.arguments.iter().chain(&call.filter).collect(),
        OverCall::Shift { value, default, .. } => vec![value, default],
        _ => Vec::new(),
    }
}

pub(super) fn inlined(expr: &Expr, values: &[Expr]) -> Expr {
    let mut inlined = expr.clone();
    inlined.replace_columns(&mut |column, _| values[column].clone());
    inlined
}

pub(super) fn columns_at(rows: &Relation, positions: impl Iterator<Item = usize>) -> Vec<Expr> {
    positions.map(|at| Expr::column(at, rows.columns[at].field.ty.clone())).collect()
}

fn equal(left: Expr, right: Expr, nulls_match: bool) -> Result<Expr> {
    Ok(if nulls_match {
        build::not(build::compare(CompareOp::Distinct, left, right)?)?
    } else {
        build::compare(CompareOp::Equal, left, right)?
    })
}
