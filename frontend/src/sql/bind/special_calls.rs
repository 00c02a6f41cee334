//! Binds the calls and operators that need more than the types of their values.

use fuseline_expr::{Expr, ExprKind, functions};
use fuseline_plan::{Calc, Diagnostic, Node, Operation};
use sqlparser::ast::{self, JsonPredicateType};

use super::{Role, Scalars};
use crate::Result;
use crate::sql::refusal::Missing;

/// The columns that a filter passes on only where they equal a constant.
pub(super) fn pinned_columns(node: &Node) -> Vec<usize> {
    let Some(Operation::Calc(Calc { filter: Some(filter), projection })) = node.operation() else { return Vec::new() };
    let terms = if matches!(filter.kind, ExprKind::And(_)) { filter.operands() } else { vec![filter] };
    let pins = |term: &Expr| match term.as_equality()? {
        ([column, constant] | [constant, column], false) if constant.as_literal().is_some() => column.as_column(),
        _ => None,
    };
    let pinned: Vec<_> = terms.into_iter().filter_map(pins).collect();
    (0..projection.len()).filter(|at| projection[*at].as_column().is_some_and(|read| pinned.contains(&read))).collect()
}

impl Scalars<'_> {
    /// Checks or adjusts the arguments of a built-in function.
    pub(super) fn prepare_arguments(&self, name: &str, arguments: &mut [Expr]) -> Result<()> {
        let Some(first) = arguments.first_mut() else { return Ok(()) };
        if name.eq_ignore_ascii_case("TYPEOF") && first.as_column().is_some_and(|at| self.pinned.contains(&at)) {
            // Flink has put the constant in the column's place by then.
            first.ty.nullable = false;
        }
        if name.eq_ignore_ascii_case("CURRENT_WATERMARK") {
            return self.check_watermarked(first);
        }
        Ok(())
    }

    fn check_watermarked(&self, time: &Expr) -> Result<()> {
        if self.navigation.is_some() || self.no_aggregates_in == Some("ON") {
            let error = Diagnostic::new("CURRENT_WATERMARK is not allowed in ON or MATCH_RECOGNIZE");
            return Err(error.help("compute it as a column of a subquery"));
        }
        let column = time.as_column().and_then(|at| self.scope.columns.get(at));
        if column.is_some_and(|column| column.role.outside_window() == Role::EventTime) {
            return Ok(());
        }
        let error = Diagnostic::new("CURRENT_WATERMARK needs a time attribute of event time");
        Err(error.help("in a SQL query, give it a column that has a WATERMARK, unchanged"))
    }

    pub(super) fn is_json(
        &mut self,
        text: &ast::Expr,
        kind: Option<&JsonPredicateType>,
        has_keys: bool,
    ) -> Result<Expr> {
        if has_keys {
            return Err(Missing::Foreign("UNIQUE KEYS").into());
        }
        let kind = fuseline_expr::build::string(&kind.map_or("VALUE".into(), ToString::to_string))?;
        Ok(functions::bind("IS_JSON", vec![self.bind(text)?, kind])?)
    }
}

pub(super) fn overlaps(periods: [Expr; 2]) -> Result<Expr> {
    let ends = |period: Expr| match period.kind {
        ExprKind::Call { function, arguments } if function == "ROW" && arguments.len() == 2 => Ok(arguments),
        _ => Err(Diagnostic::new("OVERLAPS compares two periods").help("write (start, end) OVERLAPS (start, end)")),
    };
    let [first, second] = periods.map(ends);
    Ok(functions::bind("OVERLAPS", [first?, second?].concat())?)
}
