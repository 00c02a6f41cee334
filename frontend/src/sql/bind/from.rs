//! Binds the FROM clause.

use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{
    self, FunctionArg, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins,
};

use super::call::{Call, expressions};
use super::unnest::UnnestCall;
use super::{Binder, Relation};
use crate::Result;
use crate::catalog::Name;
use crate::sql::refusal::{Missing, refuse_foreign};
use crate::sql::syntax::forms::{place, positional, query_place};
use crate::sql::syntax::{name_of, object_name, span_of};

/// One operand of FROM or of a join.
enum Factor<'a> {
    Table { name: Name, hint: Option<Span> },
    Query(&'a ast::Query),
    Window { function: Name, arguments: &'a [FunctionArg] },
    Unnest(UnnestCall<'a>),
}

/// A factor, its alias and its place.
struct Operand<'a>(Factor<'a>, Option<&'a TableAlias>, Span);

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[TableWithJoins], span: Span) -> Result<Relation> {
        let mut rows = None;
        for TableWithJoins { relation, joins } in tables {
            rows = Some(self.join(rows, operand(relation, span)?, None)?);
            for join in joins {
                rows = Some(self.join(rows, operand(&join.relation, span)?, Some(&join.join_operator))?);
            }
        }
        Ok(rows.unwrap_or_else(|| self.one_row(span)))
    }

    /// Adds an operand to those before it. A comma has no `operator`.
    fn join(&mut self, left: Option<Relation>, operand: Operand, operator: Option<&JoinOperator>) -> Result<Relation> {
        let Operand(factor, alias, span) = operand;
        let alias = alias.map(alias_names).transpose()?;
        let rows = match (left, factor) {
            (left, Factor::Unnest(call)) => {
                let left = left.unwrap_or_else(|| self.one_row(span));
                return self.unnest(&left, &call, alias, operator, span);
            }
            (Some(_), _) => return Err(Missing::Join.at(span)),
            (None, Factor::Table { name, hint }) => self.named_table(&name, hint)?,
            (None, Factor::Query(query)) => {
                let mut rows = self.query(query)?;
                rows.columns.iter_mut().for_each(|column| column.qualifier = None);
                rows
            }
            (None, Factor::Window { function, arguments }) => self.window(&function, arguments)?,
        };
        match alias {
            Some((name, columns)) => rows.named(&name, &columns),
            None => Ok(rows),
        }
    }
}

/// Whether a join keeps the rows that have no partner, and its condition.
pub(super) fn join_rule(operator: Option<&JoinOperator>) -> Option<(bool, Option<&ast::Expr>)> {
    let (outer, constraint) = match operator {
        None => return Some((false, None)),
        Some(JoinOperator::CrossJoin(on) | JoinOperator::Join(on) | JoinOperator::Inner(on)) => (false, on),
        Some(JoinOperator::Left(on) | JoinOperator::LeftOuter(on)) => (true, on),
        Some(_) => return None,
    };
    match constraint {
        JoinConstraint::None => Some((outer, None)),
        JoinConstraint::On(condition) => Some((outer, Some(condition))),
        _ => None,
    }
}

fn operand(factor: &TableFactor, select: Span) -> Result<Operand<'_>> {
    match factor {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_directives,
            inheritance,
        } => {
            let span = last_name(name).map_or(select, |name| name.span);
            let foreign = [
                (!with_hints.is_empty(), "WITH after a table"),
                (sample.is_some(), "TABLESAMPLE"),
                (version.is_some() || json_path.is_some() || inheritance.is_some(), "this clause after a table"),
                (!partitions.is_empty() || !index_directives.is_empty(), "a choice of partitions or indexes"),
                (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
            ];
            refuse_foreign(&foreign, span)?;
            let arguments = args.as_ref().map(|args| args.args.as_slice());
            let hint = arguments.and_then(hint_among);
            let factor = match (arguments, last_name(name)) {
                (Some(arguments), Some(function)) if hint.is_none() => call(function, arguments, *with_ordinality)?,
                _ if *with_ordinality => return Err(ordinality_without_unnest(span)),
                _ => Factor::Table { name: table_name(name)?, hint },
            };
            Ok(Operand(factor, alias.as_ref(), span))
        }
        TableFactor::Derived { lateral: false, subquery, alias, sample } => {
            refuse_foreign(&[(sample.is_some(), "TABLESAMPLE")], query_place(subquery))?;
            Ok(Operand(Factor::Query(subquery), alias.as_ref(), query_place(subquery)))
        }
        TableFactor::TableFunction { expr: expr @ ast::Expr::Function(function), alias } => {
            let span = place(expr);
            let Call { name, arguments, .. } = Call::plain(function, span)?;
            let name = Name { text: name.into(), span: Span { end: span.end.min(span.start + name.len()), ..span } };
            Ok(Operand(call(name, arguments, false)?, alias.as_ref(), span))
        }
        TableFactor::Derived { subquery, .. } => Err(Missing::Lateral.at(query_place(subquery))),
        TableFactor::Function { name, .. } => {
            Err(Missing::Lateral.at(last_name(name).map_or(select, |name| name.span)))
        }
        TableFactor::NestedJoin { .. } => Err(Missing::Join.at(select)),
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => Err(Missing::Foreign("PIVOT or UNPIVOT")
            .at(select)
            .help("aggregate with FILTER (WHERE ...) for each column")),
        _ => {
            Err(Missing::Foreign("this kind of table").at(select).help("name a table, a subquery or a window function"))
        }
    }
}

fn call(function: Name, arguments: &[FunctionArg], ordinality: bool) -> Result<Factor<'_>> {
    if !function.text.eq_ignore_ascii_case("UNNEST") {
        return if ordinality {
            Err(ordinality_without_unnest(function.span))
        } else {
            Ok(Factor::Window { function, arguments })
        };
    }
    match expressions("UNNEST", arguments, function.span)?[..] {
        [collection] => Ok(Factor::Unnest(UnnestCall { collection, ordinality })),
        _ => Err(Diagnostic::new("UNNEST takes one array or map").at(function.span).help("write an UNNEST for each")),
    }
}

fn ordinality_without_unnest(span: Span) -> Diagnostic {
    Diagnostic::new("WITH ORDINALITY is only for UNNEST").at(span).help("remove it")
}

/// The tokenizer passes an OPTIONS hint off as the one argument of its table.
fn hint_among(arguments: &[FunctionArg]) -> Option<Span> {
    let [argument] = arguments else { return None };
    let ast::Expr::Value(literal) = positional(argument)? else { return None };
    matches!(literal.value, ast::Value::Placeholder(_)).then(|| span_of(literal.span))
}

fn last_name(name: &ObjectName) -> Option<Name> {
    name.0.last()?.as_ident().map(|last| Name { text: last.value.clone(), span: span_of(last.span) })
}

pub(super) fn table_name(name: &ObjectName) -> Result<Name> {
    object_name(name.0.iter().filter_map(|part| part.as_ident()))
}

/// The name that an alias gives to a table, and those that it gives to the columns.
pub(super) fn alias_names(TableAlias { explicit: _, name, columns, at }: &TableAlias) -> Result<(Name, Vec<Name>)> {
    let name = name_of(name)?;
    let has_types = columns.iter().any(|column| column.data_type.is_some());
    refuse_foreign(&[(at.is_some(), "AT after an alias"), (has_types, "a type in an alias")], name.span)?;
    Ok((name, columns.iter().map(|column| name_of(&column.name)).collect::<Result<_>>()?))
}
