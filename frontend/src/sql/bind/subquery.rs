//! Binds subqueries in expressions, and LATERAL ones.
//!
//! The subqueries of a clause are bound ahead of it. Each then stands in its expression as a marker,
//! and becomes a join on the rows over which that expression is at last computed.

use std::collections::HashMap;
use std::rc::Rc;

use fuseline_expr::{CompareOp, Expr, ExprKind, Type, TypeKind, Value, build};
use fuseline_plan::{Diagnostic, JoinKind, Span};
use sqlparser::ast::{self, FunctionArguments, InTarget, JoinOperator, Query, Select, SelectItem};

use super::correlation::{Decorrelator, Pulled, columns_at, inlined};
use super::from::check_aliases;
use super::join::{dependent_join, pair_columns};
use super::marker::{Marker, outer_column, substitute};
use super::relation::rename;
use super::scalar::comparison;
use super::scope::Scope;
use super::{Binder, Column, Item, Relation, Scalars, columns_counted};
use crate::Result;
use crate::catalog::Name;
use crate::sql::refusal::unsupported;
use crate::sql::syntax::forms::{Form, outer_operands, positional, query_place};

/// What an expression can refer to, beyond the columns of its input.
#[derive(Clone, Default)]
pub(super) struct Surroundings {
    /// The columns of the queries that it is in a subquery of, outermost first.
    pub enclosing: Vec<Rc<[Column]>>,
    /// By where they start.
    bound: Rc<HashMap<usize, Pulled>>,
}

/// A subquery, and whether it stands for a value.
type Found<'e> = (&'e Query, bool);

impl Binder<'_> {
    /// Binds the subqueries that come after WHERE.
    pub(super) fn prepare_select(&mut self, select: &Select, input: &Relation) -> Result<()> {
        let items = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        items.chain(&select.having).chain(&select.qualify).try_for_each(|expr| self.prepare(expr, input))
    }

    /// Binds the subqueries of an expression over `input`.
    pub(super) fn prepare(&mut self, expr: &ast::Expr, input: &Relation) -> Result<()> {
        for (query, is_value) in subqueries(expr) {
            let span = query_place(query);
            self.count_join(span)?;
            let (mut pulled, _) = self.subquery(query, input, is_value)?;
            if is_value {
                self.pad(&mut pulled, span)?;
            } else if pulled.values.len() == 1 && !pulled.values[0].can_fail() {
                // With this, a join that asks only whether there is a NULL keeps two rows, not all.
                let is_null = build::is_null(pulled.values[0].clone())?;
                self.append(&mut pulled, is_null, "is NULL", span);
            }
            Rc::make_mut(&mut self.surroundings.bound).insert(span.start, pulled);
        }
        Ok(())
    }

    /// Also gives the columns as the subquery names them. Only if it `may_summarize` has it a `having`.
    fn subquery(&mut self, query: &Query, outer: &Relation, may_summarize: bool) -> Result<(Pulled, Vec<Column>)> {
        let (first, level) = (self.graph.nodes.len(), self.surroundings.enclosing.len());
        self.surroundings.enclosing.push(outer.columns.as_slice().into());
        let rows = self.derived(query);
        self.surroundings.enclosing.pop();
        let rows = rows?;
        let mut decorrelator = Decorrelator::new(self, outer, level, query_place(query));
        let pulled = decorrelator.pull(rows.node, first, may_summarize)?;
        Ok((if may_summarize { pulled } else { decorrelator.without_having(pulled)? }, rows.columns))
    }

    /// Makes the values NULL for an outer row that has no row of the subquery.
    fn pad(&mut self, pulled: &mut Pulled, span: Span) -> Result<()> {
        let mut exists = pulled.having.clone().and_then(Expr::all_of);
        if pulled.having.is_none() {
            if pulled.values.iter().any(|value| value.as_column().is_none()) {
                self.append(pulled, truth(true), "exists", span);
                exists = Some(Expr::column(pulled.rows.columns.len() - 1, TypeKind::Boolean.nullable()));
            }
            let nullable = &mut |at, ty: &Type| Expr::column(at, ty.clone().with_nullable(true));
            pulled.values.iter_mut().for_each(|value| value.replace_columns(nullable));
        }
        for value in pulled.values.iter_mut().filter(|value| pulled.having.is_some() || value.as_column().is_none()) {
            if let Some(exists) = &exists {
                *value = build::case(vec![(exists.clone(), value.clone())], None)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, pulled: &mut Pulled, expr: Expr, name: &str, span: Span) {
        let added = [Item { expr, name: name.into(), span }];
        pulled.rows = self.calc(&pulled.rows, None, pulled.rows.items(span).into_iter().chain(added).collect(), span);
    }

    pub(super) fn lateral(
        &mut self,
        left: &Relation,
        query: &Query,
        alias: Option<(Name, Vec<Name>)>,
        operator: Option<&JoinOperator>,
    ) -> Result<Relation> {
        let span = query_place(query);
        self.count_join(span)?;
        let (kind, on) = dependent_join(operator, "LATERAL", span)?;
        let (mut pulled, mut named) = self.subquery(query, left, kind == JoinKind::Inner)?;
        alias.iter().try_for_each(|(name, columns)| rename(&mut named, name, columns))?;
        check_aliases(&left.columns, &named, span)?;
        let mut columns = pair_columns(kind, [&left.columns, &named]);
        let (width, level) = (left.columns.len(), self.surroundings.enclosing.len());
        let paired = |exprs: &[Expr]| -> Vec<Expr> {
            exprs.iter().map(|expr| swap_sides(expr, level, &|at, ty| Expr::column(width + at, ty))).collect()
        };
        let outputs = |values: &[Expr]| [columns_at(left, 0..width), paired(values)].concat();
        let unpadded = outputs(&pulled.values);
        let on: Vec<_> = self.join_terms(on, &columns)?.iter().map(|term| inlined(term, &unpadded)).collect();
        let (join_as, terms, filter) = match &pulled.having {
            Some(having) => (JoinKind::Left, paired(&pulled.terms), [paired(having), on].concat()),
            None => (kind, [paired(&pulled.terms), on].concat(), Vec::new()),
        };
        if kind == JoinKind::Left {
            self.pad(&mut pulled, span)?;
        }
        let pairs = self.regular_join(join_as, [left, &pulled.rows], terms, span);
        let item = |(expr, column): (Expr, &Column)| Item { expr, name: column.field.name.clone(), span };
        let items = outputs(&pulled.values).into_iter().zip(&columns).map(item).collect();
        let rows = self.calc(&pairs, Expr::all_of(filter), items, span);
        for (column, computed) in columns.iter_mut().zip(rows.columns) {
            (column.field, column.role) = (computed.field, computed.role);
        }
        Ok(Relation { node: rows.node, columns })
    }

    /// Makes a term of WHERE that is IN, EXISTS or the negation of one into joins that drop rows.
    /// Gives back any other.
    pub(super) fn filter_by_join(&mut self, rows: &mut Relation, mut term: Expr, span: Span) -> Result<Option<Expr>> {
        let (kind, test) = match &mut term.kind {
            ExprKind::Not(negated) => (JoinKind::Anti, &mut **negated),
            _ => (JoinKind::Semi, &mut term),
        };
        let Some(Marker::Any(node)) = Marker::of(test) else { return Ok(Some(term)) };
        *rows = self.attach(rows, test.operands_mut(), span);
        // A row for which the test is unknown fails its negation too.
        for condition in test.operands().into_iter().take(if kind == JoinKind::Semi { 1 } else { 2 }) {
            let terms = beside(condition, rows).into_terms();
            *rows = self.join(kind, [rows, &self.relation_of(node)], terms, span)?;
        }
        Ok(None)
    }

    /// Joins `input` with the subqueries that are in the expressions, and makes those read the joins.
    pub(super) fn attach(&mut self, input: &Relation, exprs: Vec<&mut Expr>, span: Span) -> Relation {
        let (mut rows, mut attached) = (input.clone(), Vec::new());
        exprs.into_iter().for_each(|expr| self.attach_within(&mut rows, expr, &mut attached, span));
        rows
    }

    fn attach_within(&mut self, rows: &mut Relation, expr: &mut Expr, attached: &mut Vec<[Expr; 2]>, span: Span) {
        expr.operands_mut().into_iter().for_each(|operand| self.attach_within(rows, operand, attached, span));
        let (kind, node) = match Marker::of(expr) {
            Some(Marker::Any(node)) => (JoinKind::Mark, node),
            Some(Marker::Value(node)) => (JoinKind::Single, node),
            Some(Marker::Summary(node)) => (JoinKind::Left, node),
            _ => return,
        };
        if let Some([_, result]) = attached.iter().find(|[marker, _]| marker == expr) {
            return *expr = result.clone();
        }
        let (right, operands) = (self.relation_of(node), expr.operands());
        let mut join = |rows: &mut Relation, condition: &Expr| {
            *rows = self.regular_join(kind, [rows, &right], beside(condition, rows).into_terms(), span);
        };
        let result = if kind == JoinKind::Mark {
            let mut mark = |condition: &Expr| {
                join(rows, condition);
                Expr::column(rows.columns.len() - 1, TypeKind::Boolean.not_null())
            };
            let matched = mark(operands[0]);
            let junction = |kind| Expr { kind, ty: expr.ty.clone() };
            match operands.get(1).map(|unknown| mark(unknown)) {
                None => matched,
                Some(unknown) => {
                    let null = Expr::literal(Value::Null, TypeKind::Boolean);
                    junction(ExprKind::Or(vec![matched, junction(ExprKind::And(vec![unknown, null]))]))
                }
            }
        } else {
            let value = beside(operands[1], rows);
            join(rows, operands[0]);
            value
        };
        attached.push([std::mem::replace(expr, result.clone()), result]);
    }
}

impl Scalars<'_> {
    /// A column of an enclosing query, unless the name is for this one to resolve.
    pub(super) fn outer_column<'n>(&self, path: &'n [Name]) -> Result<Option<(Expr, &'n [Name])>> {
        let enclosing = &self.surroundings.enclosing;
        if enclosing.is_empty() {
            return Ok(None);
        }
        for knows in [Scope::has_table, Scope::has_column] {
            if knows(&self.scope, path) {
                return Ok(None);
            }
            for (level, columns) in enclosing.iter().enumerate().rev() {
                let scope = Scope::new(columns);
                if knows(&scope, path) {
                    let (column, fields) = scope.resolve(path)?;
                    let ty = columns[column].field.ty.clone();
                    return Ok(Some((Marker::Outer { level, column }.expr(Vec::new(), ty), fields)));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn scalar_subquery(&self, query: &Query) -> Result<Expr> {
        let (pulled, terms, values) = self.prepared(query)?;
        let [value] = <[Expr; 1]>::try_from(values).map_err(|values| wrong_width(query, values.len(), 1))?;
        let marker = if pulled.having.is_some() { Marker::Summary } else { Marker::Value };
        let ty = value.ty.clone();
        Ok(marker(pulled.rows.node).expr(vec![all(terms), value], ty))
    }

    /// Binds IN, ANY, ALL or EXISTS.
    pub(super) fn test_subquery(&mut self, test: &ast::Expr, query: &Query) -> Result<Expr> {
        let (value, op, negated) = match test {
            ast::Expr::In { expr, negated, .. } => (expr, CompareOp::Equal, *negated),
            ast::Expr::AnyOp { left, compare_op, .. } => (left, comparison(compare_op)?, false),
            ast::Expr::AllOp { left, compare_op, .. } => (left, opposite(comparison(compare_op)?), true),
            _ => {
                let (pulled, terms, _) = self.prepared(query)?;
                return Ok(Marker::Any(pulled.rows.node).expr(vec![all(terms)], TypeKind::Boolean.not_null()));
            }
        };
        let any = self.any(value, op, query)?;
        Ok(if negated { build::not(any)? } else { any })
    }

    /// `value op ANY (query)`, of which IN is a case.
    fn any(&mut self, value: &ast::Expr, op: CompareOp, query: &Query) -> Result<Expr> {
        let value = self.bind(value)?;
        let (pulled, terms, mut values) = self.prepared(query)?;
        let parts = match &value.kind {
            ExprKind::Call { function, arguments } if function == "ROW" && values.len() > 1 => arguments.len(),
            _ => 1,
        };
        if values.len() != parts {
            return Err(wrong_width(query, values.len(), parts));
        }
        let other = if parts == 1 { values.remove(0) } else { fuseline_expr::functions::bind("ROW", values)? };
        let (test, is_nullable) = (build::compare(op, value, other.clone())?, other.ty.nullable);
        let unknown = match &test.kind {
            _ if !test.ty.nullable => None,
            ExprKind::Compare(_, value, _) if parts == 1 && !pulled.values[0].can_fail() => {
                let is_null =
                    Marker::Inner(pulled.rows.columns.len() - 1).expr(Vec::new(), TypeKind::Boolean.not_null());
                let own = value.ty.nullable.then(|| build::is_null((**value).clone())).transpose()?;
                Some(build::or(own.into_iter().chain(is_nullable.then_some(is_null)).collect())?)
            }
            _ => Some(build::is_null(test.clone())?),
        };
        let ty = test.ty.clone();
        let conditions = [test].into_iter().chain(unknown).map(|last| all([&terms[..], &[last]].concat()));
        Ok(Marker::Any(pulled.rows.node).expr(conditions.collect(), ty))
    }

    /// A subquery, and its terms and values as the operands of a marker.
    fn prepared(&self, query: &Query) -> Result<(&Pulled, Vec<Expr>, Vec<Expr>)> {
        let span = query_place(query);
        let pulled = self.surroundings.bound.get(&span.start).ok_or_else(|| {
            let instead = "use it in WHERE, HAVING or the select list, or read it in FROM and join it";
            unsupported("a subquery in this clause", instead).at(span)
        })?;
        let level = self.surroundings.enclosing.len();
        let operand = |expr| swap_sides(expr, level, &|at, ty| Marker::Inner(at).expr(Vec::new(), ty));
        Ok((pulled, pulled.terms.iter().map(operand).collect(), pulled.values.iter().map(operand).collect()))
    }
}

/// An expression of a subquery as the query around it sees it, to which the columns are `inner`.
fn swap_sides(expr: &Expr, level: usize, inner: &dyn Fn(usize, Type) -> Expr) -> Expr {
    let mut swapped = expr.clone();
    substitute(&mut swapped, &|part| match part.as_column() {
        Some(column) => Some(inner(column, part.ty.clone())),
        None => outer_column(part, level).map(|column| Expr::column(column, part.ty.clone())),
    });
    swapped
}

/// An operand of a marker over the pairs of `rows` and the subquery's.
fn beside(operand: &Expr, rows: &Relation) -> Expr {
    let mut operand = operand.clone();
    substitute(&mut operand, &|part| match Marker::of(part)? {
        Marker::Inner(column) => Some(Expr::column(rows.columns.len() + column, part.ty.clone())),
        _ => None,
    });
    operand
}

fn opposite(op: CompareOp) -> CompareOp {
    match op {
        CompareOp::Equal => CompareOp::NotEqual,
        CompareOp::NotEqual | CompareOp::Distinct => CompareOp::Equal,
        CompareOp::Less => CompareOp::GreaterOrEqual,
        CompareOp::LessOrEqual => CompareOp::Greater,
        CompareOp::Greater => CompareOp::LessOrEqual,
        CompareOp::GreaterOrEqual => CompareOp::Less,
    }
}

fn all(terms: Vec<Expr>) -> Expr {
    Expr::all_of(terms).unwrap_or_else(|| truth(true))
}

fn truth(value: bool) -> Expr {
    Expr::literal(Value::Bool(value), TypeKind::Boolean)
}

fn wrong_width(query: &Query, has: usize, needs: usize) -> Diagnostic {
    let error = Diagnostic::new(format!("this subquery has {}, but must have {needs}", columns_counted(has)));
    error.at(query_place(query)).help("select one column for each value that it stands for or is compared with")
}

/// The subqueries of an expression that are not within another, found without recursion.
pub(super) fn subqueries(expr: &ast::Expr) -> Vec<Found<'_>> {
    use ast::Expr as E;
    let (mut found, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        if let Some(query) = tested_query(expr) {
            found.push((query, false));
            pending.extend(outer_operands(expr).map(|[value, _]| value));
            continue;
        }
        match expr {
            E::Subquery(query) => found.push((&**query, true)),
            E::Function(function) => {
                if let FunctionArguments::List(list) = &function.args {
                    pending.extend(list.args.iter().filter_map(positional));
                }
                pending.extend(function.filter.as_deref());
            }
            E::Case { operand, conditions, else_result, .. } => {
                pending.extend(operand.as_deref().into_iter().chain(else_result.as_deref()));
                pending.extend(conditions.iter().flat_map(|when| [&when.condition, &when.result]));
            }
            E::In { expr, target: InTarget::List(list), .. } => pending.extend(list.iter().chain([&**expr])),
            E::Tuple(list) => pending.extend(list),
            E::Between { expr, low, high, .. } => pending.extend([expr, low, high].map(|it| &**it)),
            _ => {
                let mut operands = outer_operands(expr).map_or(Vec::new(), Vec::from);
                operands.dedup_by(|one, other| std::ptr::eq(*one, *other));
                pending.extend(operands);
            }
        }
    }
    found.sort_by_key(|(query, _)| query_place(query).start);
    found
}

/// The subquery of IN, EXISTS, ANY or ALL.
pub(super) fn tested_query(expr: &ast::Expr) -> Option<&Query> {
    let operand = match expr {
        ast::Expr::In { target: InTarget::Subquery(query), .. } => return Some(query),
        ast::Expr::AnyOp { right, .. } | ast::Expr::AllOp { right, .. } => right,
        _ => Form::of(expr).filter(|(form, _)| *form == Form::Exists)?.1[0],
    };
    if let ast::Expr::Subquery(query) = operand { Some(query) } else { None }
}
