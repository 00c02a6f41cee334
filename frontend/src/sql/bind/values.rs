//! Binds VALUES.

use fuseline_expr::{Context, Expr, Field, TypeKind, Value, Zone, build, fold};
use fuseline_plan::{Diagnostic, NodeKind, Operation, Span};
use sqlparser::ast::Values;

use super::{Binder, Column, Item, Placed, Relation, columns_counted};
use crate::Result;
use crate::sql::syntax::forms::place;
use crate::sql::syntax::span_of;

impl Binder<'_> {
    /// What a SELECT without FROM reads. Its one column has no name in any scope.
    pub(super) fn one_row(&mut self, span: Span) -> Relation {
        let column = Column::plain(Field::new("zero", TypeKind::Int.not_null()));
        let node = self.add(Operation::Values(vec![vec![Value::Int(0)]]), Vec::new(), vec![column], span).node;
        Relation { node, columns: Vec::new() }
    }

    /// Rows that fold to constants share one node; the job computes each of the others.
    pub(super) fn values(&mut self, values: &Values, span: Span) -> Result<Relation> {
        let rows = self.typed_rows(values)?;
        let columns = common_columns(&rows)?;
        let (mut constants, mut nodes) = (Vec::new(), Vec::new());
        for row in rows {
            let convert = |(item, column): (Item, &Column)| {
                Ok(Item { expr: build::coerce(item.expr, &column.field.ty).at(item.span)?, ..item })
            };
            let row = row.into_iter().zip(&columns).map(convert).collect::<Result<Vec<_>>>()?;
            match row.iter().map(|item| self.constant(&item.expr)).collect() {
                Some(row) => constants.push(row),
                None => {
                    let seed = self.one_row(span);
                    nodes.push(self.calc(&seed, None, row, span).node);
                }
            }
        }
        if !constants.is_empty() {
            nodes.push(self.add(Operation::Values(constants), Vec::new(), columns.clone(), span).node);
        }
        Ok(if let [node] = nodes[..] {
            Relation { node, columns }
        } else {
            self.add(NodeKind::Union, nodes, columns, span)
        })
    }

    /// The value of an expression, if it is known before the job runs.
    pub(super) fn constant(&self, expr: &Expr) -> Option<Value> {
        if let Some(value) = expr.as_literal() {
            return Some(value.clone());
        }
        let zone = Zone::parse(&self.session.settings.job().time_zone).ok()?;
        fold(expr.clone(), &Context { zone }).as_literal().cloned()
    }

    fn typed_rows(&self, values: &Values) -> Result<Vec<Vec<Item>>> {
        let mut scalars = self.scalars_over(&[]);
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut rows = Vec::new();
        for row in &values.rows {
            if row.content.len() != width {
                let message = format!("this row has {}, but the first has {width}", columns_counted(row.content.len()));
                let span = span_of(row.opening_token.0.span).to(span_of(row.closing_token.0.span));
                return Err(Diagnostic::new(message).at(span).help("write NULL for a value that is missing"));
            }
            let item = |(at, value)| {
                Ok(Item { expr: scalars.scalar(value, "VALUES")?, name: Item::default_name(at), span: place(value) })
            };
            rows.push(row.content.iter().enumerate().map(item).collect::<Result<_>>()?);
        }
        Ok(rows)
    }
}

fn common_columns(rows: &[Vec<Item>]) -> Result<Vec<Column>> {
    let mut fields: Vec<_> =
        rows.iter().take(1).flatten().map(|item| Field::new(&item.name, item.expr.ty.clone())).collect();
    for row in rows {
        for (field, item) in fields.iter_mut().zip(row) {
            field.ty = build::common_type(&[field.ty.clone(), item.expr.ty.clone()]).at(item.span)?;
        }
    }
    Ok(fields.into_iter().map(Column::plain).collect())
}
