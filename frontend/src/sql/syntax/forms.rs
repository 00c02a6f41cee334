//! Operands that sqlparser's tree cannot hold, or holds without their place.
//!
//! Each travels as a call whose name has a quote style that no user can write. The name of any
//! call has the span of the whole call.

use fuseline_plan::Span;
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, InTarget, ObjectName,
    Query, SetExpr, Value,
};

use super::tokens::{located, span_of};

/// sqlparser panics when it shows a quote that it does not know, and it knows this one.
const MARK: char = '[';

/// The name of a call whose arguments are a table and the keys of its PARTITION BY.
pub const PARTITIONED: &str = "PARTITION BY";

/// What a marked call stands for, with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// (value)
    Parentheses,
    /// (value)
    Not,
    /// (value)
    Minus,
    /// (value)
    Plus,
    /// (value, a placeholder with the span of the type)
    Cast,
    /// As `Cast`.
    TryCast,
    /// (unit as a string, value)
    Extract,
    /// (row, identifier)
    Field,
    /// (text, unit [, last unit]), all strings.
    Interval,
    /// (name of the type, text), both strings.
    TypedLiteral,
    /// (lower bound) of BETWEEN SYMMETRIC.
    Symmetric,
    /// (compound identifier [, hint]): `TABLE t` as an argument.
    Table,
    /// (subquery)
    Exists,
    /// (value, ...) after SOME, ANY or ALL.
    List,
}

impl Form {
    const ALL: [Self; 14] = [
        Self::Parentheses,
        Self::Not,
        Self::Minus,
        Self::Plus,
        Self::Cast,
        Self::TryCast,
        Self::Extract,
        Self::Field,
        Self::Interval,
        Self::TypedLiteral,
        Self::Symmetric,
        Self::Table,
        Self::Exists,
        Self::List,
    ];

    pub fn with(self, operands: Vec<Expr>, span: Span) -> Expr {
        function(Ident { value: format!("{self:?}"), quote_style: Some(MARK), span: located(span) }, operands)
    }

    pub fn of(expr: &Expr) -> Option<(Self, Vec<&Expr>)> {
        let Expr::Function(function @ Function { args: FunctionArguments::List(list), .. }) = expr else { return None };
        let name = callee(function).filter(|name| name.quote_style == Some(MARK))?;
        let form = Self::ALL.into_iter().find(|form| format!("{form:?}") == name.value)?;
        Some((form, list.args.iter().filter_map(positional).collect()))
    }
}

/// An ordinary call, for syntax that is only another way to write one.
pub fn call(name: &str, arguments: Vec<Expr>, span: Span) -> Expr {
    function(Ident::with_span(located(span), name), arguments)
}

fn function(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub fn value(value: Value, span: Span) -> Expr {
    Expr::Value(value.with_span(located(span)))
}

pub fn string(text: impl Into<String>, span: Span) -> Expr {
    value(Value::SingleQuotedString(text.into()), span)
}

pub fn as_string(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

pub fn callee(function: &Function) -> Option<&Ident> {
    function.name.0.last()?.as_ident()
}

pub fn positional(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None }
}

/// Where an expression stands. This does not recurse, so it is safe on the longest chain.
pub fn place(expr: &Expr) -> Span {
    let edge = |side: usize| {
        let mut expr = expr;
        while let Some(ends) = outer_operands(expr) {
            expr = ends[side];
        }
        operand_span(expr)
    };
    edge(0).to(edge(1))
}

/// The first and the last operand of an infix or postfix operator.
pub fn outer_operands(expr: &Expr) -> Option<[&Expr; 2]> {
    Some(match expr {
        Expr::BinaryOp { left, right, .. }
        | Expr::AnyOp { left, right, .. }
        | Expr::AllOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::Between { expr: left, high: right, .. }
        | Expr::Like { expr: left, pattern: right, .. }
        | Expr::ILike { expr: left, pattern: right, .. }
        | Expr::RLike { expr: left, pattern: right, .. }
        | Expr::SimilarTo { expr: left, pattern: right, .. }
        | Expr::AtTimeZone { timestamp: left, time_zone: right } => [left, right],
        Expr::In { expr, target: InTarget::List(list), .. } => [expr, list.last().unwrap_or(expr)],
        Expr::In { expr, .. }
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr)
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr)
        | Expr::IsUnknown(expr)
        | Expr::IsNotUnknown(expr)
        | Expr::IsJson { expr, .. }
        | Expr::IsNormalized { expr, .. }
        | Expr::Collate { expr, .. }
        | Expr::UnaryOp { expr, .. }
        | Expr::JsonAccess { value: expr, .. }
        | Expr::CompoundFieldAccess { root: expr, .. } => [expr, expr],
        Expr::MemberOf(member) => [&member.value, &member.array],
        Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
            [sets.iter().flatten().next()?, sets.iter().flatten().next_back()?]
        }
        _ => return None,
    })
}

fn operand_span(expr: &Expr) -> Span {
    let ident = |ident: &Ident| span_of(ident.span);
    match expr {
        Expr::Identifier(name) => ident(name),
        Expr::CompoundIdentifier(parts) => parts.iter().map(ident).reduce(Span::to).unwrap_or_default(),
        Expr::Value(literal) => span_of(literal.span),
        Expr::Function(function) => callee(function).map(ident).unwrap_or_default(),
        Expr::Case { case_token, end_token, .. } => span_of(case_token.0.span).to(span_of(end_token.0.span)),
        Expr::Subquery(query) => query_place(query),
        _ => Span::default(),
    }
}

/// The first word of a query.
pub fn query_place(query: &Query) -> Span {
    query.with.as_ref().map_or_else(|| body_place(&query.body), |with| span_of(with.with_token.0.span))
}

/// The first word of a query's body, or the first row of VALUES.
pub fn body_place(mut body: &SetExpr) -> Span {
    loop {
        body = match body {
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Select(select) => return span_of(select.select_token.0.span),
            SetExpr::Values(values) => {
                return values.rows.first().map(|row| span_of(row.opening_token.0.span)).unwrap_or_default();
            }
            SetExpr::Table(table) => {
                return table.table_name.as_ref().map(|name| span_of(name.span)).unwrap_or_default();
            }
            _ => return Span::default(),
        }
    }
}
