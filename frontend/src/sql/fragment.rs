//! Pieces of SQL inside a flow script, each given as a span of the session's text.
//!
//! A flow script reads and writes the catalog's tables through [`Binder::source`] and
//! [`Binder::sink`], and carries out SQL statements through [`Session::execute`].

use fuseline_expr::{AggregateCall, Expr, Field};
use fuseline_plan::Span;

use super::{Column, Item, syntax};
use crate::{Result, Session};

fn columns_of(fields: &[Field]) -> Vec<Column> {
    fields.iter().cloned().map(Column::plain).collect()
}

impl Session {
    /// Binds one scalar expression.
    pub(crate) fn bind_expression(&self, span: Span, fields: &[Field]) -> Result<Expr> {
        let parsed = syntax::expression(&self.sources, span)?;
        self.scalars(&columns_of(fields)).scalar(&parsed, "this stage")
    }

    pub(crate) fn bind_type(&self, span: Span) -> Result<fuseline_expr::Type> {
        syntax::data_type(&self.sources, span)
    }

    /// Binds a list of `expr [AS name]` and `*`, without aggregates.
    pub(crate) fn bind_items(&self, span: Span, fields: &[Field]) -> Result<Vec<Item>> {
        let parsed = syntax::select_items(&self.sources, span)?;
        self.scalars(&columns_of(fields)).refusing_aggregates("this stage").items(&parsed)
    }

    /// Binds a list of `expr [AS name]` that holds aggregate calls. The calls and the `keys` read
    /// `fields`; the items that are returned read the keys and then the calls.
    pub(crate) fn bind_aggregates(
        &self,
        span: Span,
        fields: &[Field],
        keys: &[Expr],
    ) -> Result<(Vec<AggregateCall>, Vec<Item>)> {
        let parsed = syntax::select_items(&self.sources, span)?;
        let columns = columns_of(fields);
        let mut scalars = self.scalars(&columns);
        let mut items = scalars.items(&parsed)?;
        for item in &mut items {
            scalars.regroup(&mut item.expr, keys, item.span)?;
        }
        Ok((scalars.calls, items))
    }
}
