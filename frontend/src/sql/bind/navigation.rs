//! Binds what the conditions and measures of a pattern read of a match's rows.
//!
//! Each such reading becomes a register: a value that the rows of a variable update, and that stands
//! in the expression as a column past the input's last.

use fuseline_expr::{
    AggregateCall, ArithmeticOp, CompareOp, Expr, ExprKind, Field, Type, TypeError, TypeKind, Value, build, functions,
};
use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};

use super::Scalars;
use super::call::{Call, expressions};
use crate::Result;
use crate::sql::refusal::unsupported;
use crate::sql::syntax::forms::{callee, place};

/// `LAST(x, n)` takes a register for each of the rows.
const MAX_OFFSET: i64 = 100;
const NAVIGATORS: [&str; 7] = ["FIRST", "LAST", "PREV", "NEXT", "CLASSIFIER", "MATCH_ROWTIME", "MATCH_PROCTIME"];

/// The rows that something is about: those of one variable, or all of the match.
pub(super) type Rows = Option<usize>;

pub(super) struct Navigation {
    pub variables: Vec<String>,
    pub registers: Vec<Register>,
    /// The input's width, and its event time.
    pub width: usize,
    pub time: Option<Expr>,
    /// Present within the argument of a navigating call: the rows that its columns have named.
    pub named: Option<Vec<Rows>>,
}

pub(super) struct Register {
    pub field: Field,
    pub initial: Value,
    /// For each variable, the next value; `None` where its rows leave the register alone.
    pub updates: Vec<Option<Expr>>,
    /// Tells whether another reading can share it.
    identity: (String, Rows, Option<Expr>),
}

type Built = Result<Expr, TypeError>;

impl Navigation {
    /// The register of this kind, made with `update` of its present value unless it exists.
    fn register(
        &mut self,
        identity: (String, Rows, Option<Expr>),
        ty: Type,
        initial: Value,
        update: impl Fn(&Expr, usize) -> Built,
    ) -> Built {
        let at = self.registers.iter().position(|known| known.identity == identity).unwrap_or(self.registers.len());
        let (own, rows) = (Expr::column(self.width + at, ty.clone()), identity.1);
        if at == self.registers.len() {
            let update_by =
                |variable| rows.is_none_or(|rows| rows == variable).then(|| update(&own, variable)).transpose();
            let updates = (0..self.variables.len()).map(update_by).collect::<Result<_, _>>()?;
            let name = format!("{}({})", identity.0, rows.map_or("*", |variable| &self.variables[variable]));
            self.registers.push(Register { field: Field::new(name, ty), initial, updates, identity });
        }
        Ok(own)
    }

    fn nullable(
        &mut self,
        kind: String,
        rows: Rows,
        value: &Expr,
        ty: &Type,
        update: impl Fn(&Expr) -> Built,
    ) -> Built {
        let identity = (kind, rows, Some(value.clone()));
        self.register(identity, ty.clone().with_nullable(true), Value::Null, |own, _| update(own))
    }

    /// A row moves each of the last values back by one.
    pub fn last(&mut self, rows: Rows, value: &Expr, offset: i64) -> Built {
        (0..=offset).try_fold(value.clone(), |newer, back| {
            self.nullable(format!("LAST {back}"), rows, value, &value.ty, |_| Ok(newer.clone()))
        })
    }

    fn first(&mut self, rows: Rows, value: &Expr, offset: i64) -> Built {
        let is_due = build::compare(CompareOp::Equal, self.count(rows, None)?, big(offset))?;
        let update = |own: &Expr| build::case(vec![(is_due.clone(), value.clone())], Some(own.clone()));
        self.nullable(format!("FIRST {offset}"), rows, value, &value.ty, update)
    }

    fn count(&mut self, rows: Rows, value: Option<&Expr>) -> Built {
        let step = match value {
            Some(value) => build::case(vec![(build::is_null(value.clone())?, big(0))], Some(big(1)))?,
            None => big(1),
        };
        let update = |own: &Expr, _| build::arithmetic(ArithmeticOp::Add, own.clone(), step.clone());
        self.register(("COUNT".into(), rows, value.cloned()), TypeKind::BigInt.not_null(), Value::Int(0), update)
    }

    /// Skips NULLs, and combines each other value with those before it.
    fn fold(
        &mut self,
        kind: String,
        rows: Rows,
        value: &Expr,
        ty: &Type,
        combine: impl Fn(Expr, Expr) -> Built,
    ) -> Built {
        let value = build::cast(value.clone(), ty.kind.clone())?;
        let is_first = build::compare(CompareOp::Equal, self.count(rows, Some(&value))?, big(0))?;
        self.nullable(kind, rows, &value, ty, |own| {
            let branches = vec![(build::is_null(value.clone())?, own.clone()), (is_first.clone(), value.clone())];
            build::case(branches, Some(combine(own.clone(), value.clone())?))
        })
    }

    /// `call` has the types that the aggregate has in a GROUP BY.
    fn sum(&mut self, rows: Rows, call: &AggregateCall) -> Built {
        let ty = call.running_sum_type().unwrap_or_else(|| call.ty.clone());
        self.fold("SUM".into(), rows, &call.arguments[0], &ty, |sum, value| {
            Ok(exactly(ArithmeticOp::Add, sum, value, &ty.kind))
        })
    }

    fn average(&mut self, rows: Rows, call: &AggregateCall) -> Built {
        let (sum, count) = (self.sum(rows, call)?, self.count(rows, call.arguments.first())?);
        let (divisor, quotient) = match &sum.ty.kind {
            TypeKind::Decimal { .. } => (TypeKind::Decimal { precision: 19, scale: 0 }, call.ty.kind.clone()),
            other => (other.clone(), other.clone()),
        };
        Ok(exactly(ArithmeticOp::Divide, sum, build::cast(count, divisor)?, &quotient))
    }

    fn aggregate(&mut self, name: &str, rows: Rows, arguments: Vec<Expr>) -> Result<Expr> {
        if let ("LISTAGG", [text, separator @ ..]) = (name, arguments.as_slice()) {
            let separator = separator.first().cloned().map_or_else(|| build::string(","), Ok)?;
            let kind = format!("LISTAGG {}", separator.display(&[]));
            let join = |list, text| functions::bind("CONCAT", vec![list, separator.clone(), text]);
            return Ok(self.fold(kind, rows, text, &TypeKind::STRING.nullable(), join)?);
        }
        let call = build::aggregate(name, arguments, false, None)?;
        let pick = |better| {
            move |held: Expr, value: Expr| {
                build::case(vec![(build::compare(better, value.clone(), held.clone())?, value)], Some(held))
            }
        };
        let result = match name {
            "COUNT" => self.count(rows, call.arguments.first()),
            "SUM" => self.sum(rows, &call),
            "AVG" => self.average(rows, &call),
            "MIN" => self.fold(name.into(), rows, &call.arguments[0], &call.ty, pick(CompareOp::Less)),
            "MAX" => self.fold(name.into(), rows, &call.arguments[0], &call.ty, pick(CompareOp::Greater)),
            _ => return Err(unsupported(&format!("{name} in a pattern"), "use COUNT, SUM, AVG, MIN, MAX or LISTAGG")),
        };
        Ok(build::cast(result?, call.ty.kind)?)
    }

    fn classifier(&mut self) -> Built {
        let names = self.variables.clone();
        let update =
            |_: &Expr, variable: usize| Ok(Expr::literal(Value::Text(names[variable].clone()), TypeKind::STRING));
        self.register(("CLASSIFIER".into(), None, None), TypeKind::STRING.nullable(), Value::Null, update)
    }
}

fn big(number: i64) -> Expr {
    Expr::literal(Value::Int(number), TypeKind::BigInt)
}

/// An operation whose result has this type, rather than the wider one that SQL would give it.
fn exactly(op: ArithmeticOp, left: Expr, right: Expr, kind: &TypeKind) -> Expr {
    Expr { kind: ExprKind::Arithmetic(op, Box::new(left), Box::new(right)), ty: kind.clone().nullable() }
}

impl Scalars<'_> {
    /// Whether this is a part of a pattern's expression that reads the rows of the match.
    pub(super) fn navigates(&self, expr: &ast::Expr) -> bool {
        let is_navigator = |name: &Ident| {
            let name = name.value.to_ascii_uppercase();
            NAVIGATORS.contains(&name.as_str()) || name == "LISTAGG" || build::is_aggregate(&name)
        };
        self.navigation.is_some()
            && match expr {
                ast::Expr::CompoundIdentifier(_) => true,
                ast::Expr::Function(function) => callee(function).is_some_and(is_navigator),
                _ => false,
            }
    }

    pub(super) fn navigate(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let is_within = self.navigation()?.named.is_some();
        match expr {
            ast::Expr::CompoundIdentifier(path) if is_within => self.column_of_variable(path),
            ast::Expr::Function(_) if is_within => {
                Err(unsupported("one navigation or aggregate within another", "call each on a column"))
            }
            ast::Expr::Function(function) => self.navigating_call(&Call::plain(function, place(expr))?, place(expr)),
            // A bare column is that of the last row.
            _ => {
                let (rows, values) = self.of_one_variable(&[expr])?;
                Ok(self.navigation()?.last(rows, &values[0], 0)?)
            }
        }
    }

    fn navigation(&mut self) -> Result<&mut Navigation> {
        self.navigation.as_mut().ok_or_else(|| Diagnostic::new("this is only for MATCH_RECOGNIZE"))
    }

    fn column_of_variable(&mut self, path: &[Ident]) -> Result<Expr> {
        let navigation = self.navigation()?;
        let rows = navigation.variables.iter().position(|variable| path.len() > 1 && *variable == path[0].value);
        navigation.named.iter_mut().for_each(|named| named.push(rows));
        self.column(&path[usize::from(rows.is_some())..])
    }

    /// Binds expressions that must all be about the same rows.
    fn of_one_variable(&mut self, exprs: &[&ast::Expr]) -> Result<(Rows, Vec<Expr>)> {
        self.navigation()?.named = Some(Vec::new());
        let values = self.bind_all(exprs.iter().copied());
        let (mut named, values) = (self.navigation()?.named.take().unwrap_or_default(), values?);
        named.dedup();
        if named.len() > 1 {
            let error = Diagnostic::new("the argument of this call reads the rows of several variables");
            return Err(error.help("call it once for each variable, and combine the results"));
        }
        Ok((named.pop().flatten(), values))
    }

    fn navigating_call(&mut self, call: &Call, span: Span) -> Result<Expr> {
        let name = call.name.to_ascii_uppercase();
        if let ("COUNT", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) = (name.as_str(), call.arguments) {
            return Ok(self.navigation()?.count(None, None)?);
        }
        let (rows, arguments) = self.of_one_variable(&expressions(&name, call.arguments, span)?)?;
        let navigation = self.navigation()?;
        let offset = |given: &[Expr]| match given {
            [] => Ok(0),
            [Expr { kind: ExprKind::Literal(Value::Int(offset @ 0..=MAX_OFFSET)), .. }] => Ok(*offset),
            _ => Err(Diagnostic::new(format!("the offset of {name} must be a constant from 0 to {MAX_OFFSET}"))),
        };
        Ok(match (name.as_str(), arguments.as_slice()) {
            ("FIRST", [value, rest @ ..]) => navigation.first(rows, value, offset(rest)?)?,
            ("LAST", [value, rest @ ..]) => navigation.last(rows, value, offset(rest)?)?,
            ("PREV" | "NEXT", _) => return Err(unsupported(&name, "LAST(A.x, 1) is the row of A before the last")),
            ("CLASSIFIER", []) => navigation.classifier()?,
            ("MATCH_PROCTIME", []) => functions::bind("PROCTIME", Vec::new())?,
            ("MATCH_ROWTIME", [] | [_]) => {
                let unordered = || Diagnostic::new("MATCH_ROWTIME needs a pattern that is ordered by event time");
                let time = navigation.time.clone().ok_or_else(|| unordered().help("use MATCH_PROCTIME()"))?;
                navigation.last(None, &time, 0)?
            }
            (name, _) if NAVIGATORS.contains(&name) => {
                return Err(Diagnostic::new(format!("{name} has the wrong number of arguments")));
            }
            ("LISTAGG", [_, separator]) if separator.as_literal().is_none() => {
                return Err(Diagnostic::new("the separator of LISTAGG must be a constant"));
            }
            _ => navigation.aggregate(&name, rows, arguments)?,
        })
    }
}
