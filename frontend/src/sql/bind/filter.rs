//! Binds WHERE, whose terms go into joins, become joins or stay filters.

use fuseline_expr::Expr;
use fuseline_plan::Span;
use sqlparser::ast::{self, BinaryOperator};

use super::join::Tables;
use super::marker::Marker;
use super::scalar::{chain, condition};
use super::subquery::subqueries;
use super::{Binder, Column, Placed, Relation};
use crate::Result;
use crate::sql::syntax::forms::place;

impl Binder<'_> {
    /// The rows of `tables` for which the condition of a clause holds.
    pub(super) fn filter_tables(&mut self, tables: Tables, test: &ast::Expr, clause: &'static str) -> Result<Relation> {
        let span = place(test);
        if subqueries(test).is_empty() {
            let bound = self.condition(test, tables.columns(), clause)?;
            return self.filter_joined(tables, bound, span);
        }
        // Terms that need no subquery and no outer row go first, unless that would unshield them.
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for term in chain(test, &BinaryOperator::And) {
            let bound = subqueries(term).is_empty().then(|| self.condition(term, tables.columns(), clause));
            let is_early =
                |it: &Expr| !it.contains(&|part| Marker::of(part).is_some()) && (late.is_empty() || !it.can_fail());
            match bound.transpose()?.filter(is_early) {
                Some(bound) => early.push(bound),
                None => late.push(term),
            }
        }
        let input = match Expr::all_of(early) {
            Some(early) => self.filter_joined(tables, early, span)?,
            None => self.joined(tables)?,
        };
        let (mut rows, mut rest) = (input.clone(), Vec::new());
        for term in late {
            self.prepare(term, &input)?;
            for term in self.condition(term, &input.columns, clause)?.into_terms() {
                rest.extend(self.filter_by_join(&mut rows, term, span)?);
            }
        }
        Ok(self.filter(rows, Expr::all_of(rest), input.columns.len(), span))
    }

    pub(super) fn condition(&self, test: &ast::Expr, columns: &[Column], clause: &'static str) -> Result<Expr> {
        condition(self.scalars_over(columns).scalar(test, clause)?, clause).at(place(test))
    }

    fn filter_joined(&mut self, mut tables: Tables, filter: Expr, span: Span) -> Result<Relation> {
        let rest = match tables {
            Tables::Rows(_) => Some(filter),
            Tables::Join(_) => Expr::all_of(tables.absorb(filter.into_terms())),
        };
        let rows = self.joined(tables)?;
        let width = rows.columns.len();
        Ok(self.filter(rows, rest, width, span))
    }

    /// Keeps the first `width` columns, with their qualifiers.
    fn filter(&mut self, rows: Relation, filter: Option<Expr>, width: usize, span: Span) -> Relation {
        let Relation { node, columns } = self.calc(&rows, filter, rows.items(span)[..width].to_vec(), span);
        let columns = rows.columns.into_iter().zip(columns).map(|(old, new)| Column { role: new.role, ..old });
        Relation { node, columns: columns.collect() }
    }
}
