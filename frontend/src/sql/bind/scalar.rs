//! Binds scalar expressions.
//!
//! Where aggregates are allowed, each call is set aside and stands in the expression as a column
//! past the input's last. [`Scalars::regroup`] later moves the expression behind the aggregate.

use fuseline_expr::build::check_size;
use fuseline_expr::{AggregateCall, ArithmeticOp, CompareOp, Expr, MAX_DEPTH, TypeError, TypeKind, build, functions};
use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{self, BinaryOperator, CaseWhen, Ident, InTarget};

use super::scope::Scope;
use super::subquery::{Surroundings, tested_query};
use super::{Column, Placed, literal};

use crate::sql::refusal::{Missing, unsupported};
use crate::sql::syntax::forms::{Form, place};
use crate::sql::syntax::{self, name_of, too_deep};
use crate::{Result, Session, Sources};

pub struct Scalars<'a> {
    sources: &'a Sources,
    /// Absent where only built-in functions may be called.
    pub(super) session: Option<&'a Session>,
    /// The columns that WHERE has made constant.
    pub(super) pinned: Vec<usize>,
    pub(super) scope: Scope<'a>,
    pub calls: Vec<AggregateCall>,
    /// The clause that is being bound, if it takes no aggregates.
    pub(super) no_aggregates_in: Option<&'static str>,
    /// Each mention of a column outside an aggregate.
    pub(super) mentions: Vec<(usize, Span)>,
    /// Present in the conditions and measures of a pattern.
    pub(super) navigation: Option<super::navigation::Navigation>,
    /// Present in the clauses that may use OVER.
    pub(super) overs: Option<super::over::Overs>,
    pub(super) aliases: super::order::Aliases,
    pub(super) surroundings: Surroundings,
    pub(super) group_by: super::group_by::GroupBy,
    depth: usize,
}

impl Session {
    /// A binder of expressions over these columns, which knows the session's functions.
    pub(in crate::sql) fn scalars<'a>(&'a self, columns: &'a [Column]) -> Scalars<'a> {
        Scalars { session: Some(self), ..Scalars::new(&self.sources, columns) }
    }
}

impl<'a> Scalars<'a> {
    pub fn new(sources: &'a Sources, columns: &'a [Column]) -> Self {
        let scope = Scope::new(columns);
        Self {
            sources,
            session: None,
            pinned: Vec::new(),
            scope,
            calls: Vec::new(),
            no_aggregates_in: None,
            mentions: Vec::new(),
            navigation: None,
            overs: None,
            aliases: Default::default(),
            surroundings: Surroundings::default(),
            group_by: Default::default(),
            depth: 0,
        }
    }

    pub fn refusing_aggregates(self, clause: &'static str) -> Self {
        Self { no_aggregates_in: Some(clause), ..self }
    }

    /// Binds an expression of a clause that takes no aggregates.
    pub fn scalar(&mut self, expr: &ast::Expr, clause: &'static str) -> Result<Expr> {
        let (outer, mentions) = (self.no_aggregates_in.replace(clause), self.mentions.len());
        let bound = self.whole(expr);
        self.no_aggregates_in = outer;
        self.mentions.truncate(mentions);
        bound
    }

    /// Binds an expression that is not part of another.
    pub(super) fn whole(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let bound = self.bind(expr)?;
        if bound.depth() > MAX_DEPTH {
            return Err(too_deep("the expression is", MAX_DEPTH).at(place(expr)));
        }
        check_size(&bound, 1).at(place(expr))?;
        Ok(bound)
    }

    pub(super) fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep("the expression is", MAX_DEPTH).at(place(expr)));
        }
        self.depth += 1;
        let bound = match expr {
            _ if self.navigates(expr) => self.navigate(expr),
            ast::Expr::CompoundIdentifier(path) => self.column(path),
            ast::Expr::Value(value) => literal::plain(value),
            ast::Expr::BinaryOp { left, op, right } => self.binary(expr, left, op, right),
            ast::Expr::Subquery(query) => self.scalar_subquery(query),
            _ if let Some(query) = tested_query(expr) => self.test_subquery(expr, query),
            ast::Expr::Function(function) => match Form::of(expr) {
                Some((form, operands)) => self.form(form, &operands, place(expr)),
                None => self.call(function, place(expr)),
            },
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), place(expr))
            }
            _ => self.predicate(expr),
        };
        self.depth -= 1;
        let bound = bound.map(|bound| self.group_by.widen(bound));
        // Finding an operator's place walks its operands, so that is put off until it is needed.
        bound.map_err(|error| if error.span.is_some() { error } else { error.at(place(expr)) })
    }

    pub(super) fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    pub(super) fn column(&mut self, path: &[Ident]) -> Result<Expr> {
        if let Some(aliased) = self.alias(path)? {
            return Ok(aliased);
        }
        let path = path.iter().map(name_of).collect::<Result<Vec<_>>>()?;
        let (column, fields) = match self.outer_column(&path)? {
            Some(outer) => outer,
            None => {
                let (at, fields) = match (self.scope.resolve(&path), &path[..]) {
                    (Err(_), [name]) if name.text.eq_ignore_ascii_case("PI") => {
                        return Ok(functions::bind("PI", Vec::new())?);
                    }
                    (resolved, _) => resolved?,
                };
                self.mentions.push((at, path[path.len() - fields.len() - 1].span));
                (Expr::column(at, self.scope.columns[at].field.ty.clone()), fields)
            }
        };
        fields.iter().try_fold(column, |row, field| build::field(row, &field.text).at(field.span))
    }

    fn form(&mut self, form: Form, operands: &[&ast::Expr], span: Span) -> Result<Expr> {
        Ok(match (form, operands) {
            (Form::Parentheses, [value]) => self.bind(value)?,
            (Form::Not, [value]) => build::not(self.bind(value)?)?,
            (Form::Minus, [value]) => match literal::negative_number(value) {
                Some(number) => number?,
                None => build::negate(self.bind(value)?)?,
            },
            (Form::Plus, [value]) => literal::positive(self.bind(value)?)?,
            (Form::Cast | Form::TryCast, [value, target]) => {
                let cast = if form == Form::Cast { build::cast } else { build::try_cast };
                cast(self.bind(value)?, syntax::data_type(self.sources, place(target))?.kind)?
            }
            (Form::Extract, [unit, value]) => build::extract(literal::time_field(unit), self.bind(value)?)?,
            (Form::Field, [row, field @ ast::Expr::Identifier(name)]) => {
                build::field(self.bind(row)?, &name.value).at(place(field))?
            }
            (Form::Interval, [text, from, to @ ..]) => literal::interval(text, from, to.first().copied())?,
            (Form::TypedLiteral, [type_name, text]) => literal::typed(type_name, text)?,
            _ => return Err(Diagnostic::new("a table is not a value").at(span).help("read it in FROM")),
        })
    }

    fn binary(&mut self, whole: &ast::Expr, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        if matches!(op, BinaryOperator::And | BinaryOperator::Or) {
            let terms = self.bind_all(chain(whole, op))?;
            return Ok(if *op == BinaryOperator::And { build::and(terms) } else { build::or(terms) }?);
        }
        let (left, right) = (self.bind(left)?, self.bind(right)?);
        operate(op, left, right)
    }

    fn predicate(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        let (test, negated) = match expr {
            E::IsNull(value) | E::IsNotNull(value) => {
                (build::is_null(self.bind(value)?), matches!(expr, E::IsNotNull(_)))
            }
            E::IsUnknown(value) | E::IsNotUnknown(value) => {
                (build::is_null(condition(self.bind(value)?, "IS UNKNOWN")?), matches!(expr, E::IsNotUnknown(_)))
            }
            E::IsTrue(value) | E::IsNotTrue(value) => {
                (build::is_truth(self.bind(value)?, true), matches!(expr, E::IsNotTrue(_)))
            }
            E::IsFalse(value) | E::IsNotFalse(value) => {
                (build::is_truth(self.bind(value)?, false), matches!(expr, E::IsNotFalse(_)))
            }
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                let distinct = build::compare(CompareOp::Distinct, self.bind(left)?, self.bind(right)?);
                (distinct, matches!(expr, E::IsNotDistinctFrom(..)))
            }
            E::In { expr, target: InTarget::List(list), negated, global: false } => {
                (in_list(self.bind(expr)?, self.bind_all(list)?), *negated)
            }
            E::IsJson { expr, kind, unique_keys, negated } => {
                (Ok(self.is_json(expr, kind.as_ref(), unique_keys.is_some())?), *negated)
            }
            E::Between { expr, negated, low, high } => (Ok(self.between(expr, low, high)?), *negated),
            E::Like { negated, any: false, expr: text, pattern, escape_char }
            | E::SimilarTo { negated, expr: text, pattern, escape_char } => {
                let arguments = self.bind_all([&**text, pattern].into_iter().chain(escape_char.as_deref()))?;
                (functions::bind(if matches!(expr, E::Like { .. }) { "LIKE" } else { "SIMILAR" }, arguments), *negated)
            }
            E::AnyOp { left, compare_op, right, .. } | E::AllOp { left, compare_op, right }
                if let Some((Form::List, items)) = Form::of(right) =>
            {
                let (op, value) = (comparison(compare_op)?, self.bind(left)?);
                check_size(&value, items.len())?;
                let tests = self.bind_all(items)?.into_iter().map(|item| build::compare(op, value.clone(), item));
                let all_or_any = if matches!(expr, E::AllOp { .. }) { build::and } else { build::or };
                (tests.collect::<Result<_, _>>().and_then(all_or_any), false)
            }
            other => return Err(refuse(other)),
        };
        let test = if negated { build::not(test?) } else { test }?;
        check_size(&test, 1)?;
        Ok(test)
    }

    fn between(&mut self, value: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        let symmetric = Form::of(low).filter(|(form, _)| *form == Form::Symmetric).map(|(_, operands)| operands[0]);
        let (value, low, high) = (self.bind(value)?, self.bind(symmetric.unwrap_or(low))?, self.bind(high)?);
        let within = |low: &Expr, high: &Expr| {
            let above = build::compare(CompareOp::GreaterOrEqual, value.clone(), low.clone())?;
            build::and(vec![above, build::compare(CompareOp::LessOrEqual, value.clone(), high.clone())?])
        };
        let ordered = within(&low, &high)?;
        Ok(if symmetric.is_some() { build::or(vec![ordered, within(&high, &low)?])? } else { ordered })
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        conditions: &[CaseWhen],
        otherwise: Option<&ast::Expr>,
        span: Span,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        operand.iter().try_for_each(|operand| check_size(operand, conditions.len())).at(span)?;
        let mut branches = Vec::new();
        for CaseWhen { condition: when, result } in conditions {
            let test = match (&operand, when) {
                (Some(operand), ast::Expr::Tuple(values)) => {
                    in_list(operand.clone(), self.bind_all(values)?).at(values.first().map_or(span, place))?
                }
                _ => condition(self.bind(when)?, "WHEN").at(place(when))?,
            };
            branches.push((test, self.bind(result)?));
        }
        Ok(build::case(branches, otherwise.map(|otherwise| self.bind(otherwise)).transpose()?)?)
    }
}

/// The terms of a chain of one operator, found without recursion.
pub(super) fn chain<'e>(mut expr: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let mut terms = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        terms.push(&**right);
        expr = left;
    }
    terms.push(expr);
    terms.reverse();
    terms
}

fn operate(op: &BinaryOperator, left: Expr, right: Expr) -> Result<Expr> {
    let arithmetic = match op {
        BinaryOperator::Plus => ArithmeticOp::Add,
        BinaryOperator::Minus => ArithmeticOp::Subtract,
        BinaryOperator::Multiply => ArithmeticOp::Multiply,
        BinaryOperator::Divide => ArithmeticOp::Divide,
        BinaryOperator::Modulo => ArithmeticOp::Remainder,
        BinaryOperator::Overlaps => return super::special_calls::overlaps([left, right]),
        BinaryOperator::StringConcat => return Ok(functions::bind("CONCAT", vec![left, right])?),
        _ => return Ok(build::compare(comparison(op)?, left, right)?),
    };
    Ok(build::arithmetic(arithmetic, left, right)?)
}

pub(super) fn comparison(op: &BinaryOperator) -> Result<CompareOp> {
    let instead = match op {
        BinaryOperator::Eq => return Ok(CompareOp::Equal),
        BinaryOperator::NotEq => return Ok(CompareOp::NotEqual),
        BinaryOperator::Lt => return Ok(CompareOp::Less),
        BinaryOperator::LtEq => return Ok(CompareOp::LessOrEqual),
        BinaryOperator::Gt => return Ok(CompareOp::Greater),
        BinaryOperator::GtEq => return Ok(CompareOp::GreaterOrEqual),

        BinaryOperator::Spaceship => "write IS NOT DISTINCT FROM",
        _ => "the operators are + - * / % || = <> < <= > >= AND OR",
    };
    Err(unsupported(&format!("the operator `{op}`"), instead))
}

fn in_list(value: Expr, list: Vec<Expr>) -> Result<Expr, TypeError> {
    match <[Expr; 1]>::try_from(list) {
        Ok([only]) => build::compare(CompareOp::Equal, value, only),
        Err(list) => build::in_list(value, list),
    }
}

/// Checks that an expression can decide for a row.
pub(super) fn condition(expr: Expr, clause: &str) -> Result<Expr, TypeError> {
    match &expr.ty.kind {
        TypeKind::Boolean => Ok(expr),
        TypeKind::Null => build::cast(expr, TypeKind::Boolean),
        other => {
            let error = TypeError::new(format!("{clause} needs a BOOLEAN, but this is {other}"));
            Err(error.advise("compare it with something, or test it with IS NOT NULL"))
        }
    }
}

fn refuse(expr: &ast::Expr) -> Diagnostic {
    use ast::Expr as E;
    match expr {
        E::AnyOp { .. } | E::AllOp { .. } => {
            unsupported("this form of ANY or ALL", "follow it with a subquery or a list of values, in parentheses")
        }
        E::ILike { .. } => unsupported("ILIKE", "write `LOWER(text) LIKE pattern`"),
        E::RLike { .. } => unsupported("RLIKE or REGEXP as an operator", "call `REGEXP(text, pattern)`"),
        E::AtTimeZone { .. } => unsupported("AT TIME ZONE", "SET 'table.local-time-zone', and use TIMESTAMP_LTZ"),
        E::Collate { .. } => Missing::Foreign("COLLATE").into(),
        _ => Missing::Foreign("this kind of expression").into(),
    }
}
