//! Binds whole queries: WITH and UNION ALL.

use std::collections::HashSet;

use fuseline_expr::{Field, TypeKind, build};
use fuseline_plan::{Diagnostic, NodeKind, Operation, Sink, Span};
use sqlparser::ast::{Cte, LimitClause, OrderBy, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier, With};

use super::from::alias_names;
use super::{Binder, Column, Item, Placed, Relation, Role, columns_counted};
use crate::Result;
use crate::sql::refusal::{Missing, refuse_foreign, unsupported};
use crate::sql::syntax::forms::{body_place, place, query_place};
use crate::sql::syntax::{object_name, span_of, too_deep};

/// The deepest nesting of subqueries and views.
const MAX_NESTING: usize = 1_000;

impl Binder<'_> {
    /// Binds a query whose rows go to the client.
    pub fn collect(&mut self, query: &Query) -> Result<()> {
        let rows = self.query(query)?;
        let columns = rows.fields_named_apart().into_iter().map(Column::plain).collect();
        self.add(Operation::Sink(Sink::Collect), vec![rows.node], columns, query_place(query));
        Ok(())
    }

    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        refuse_tail(query)?;
        if self.depth == MAX_NESTING {
            return Err(too_deep("subqueries and views are", MAX_NESTING).at(query_place(query)));
        }
        self.depth += 1;
        let outer_tables = self.local_tables.len();
        let rows = query.with.iter().try_for_each(|with| self.with(with)).and_then(|()| self.body(&query.body));
        self.local_tables.truncate(outer_tables);
        self.depth -= 1;
        // sqlparser keeps no place for a few nodes; their errors point at the query.
        rows.map_err(|error| if error.span.is_some() { error } else { error.at(query_place(query)) })
    }

    fn with(&mut self, With { with_token, recursive, cte_tables }: &With) -> Result<()> {
        if *recursive {
            return Err(unsupported("WITH RECURSIVE", "write out each step as a table of its own")
                .at(span_of(with_token.0.span)));
        }
        let mut taken = HashSet::new();
        for Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            let (name, columns) = alias_names(alias)?;
            refuse_foreign(
                &[(from.is_some(), "FROM after a common table"), (materialized.is_some(), "MATERIALIZED")],
                name.span,
            )?;
            if !taken.insert(name.text.clone()) {
                return Err(name.repeated("table"));
            }
            let rows = self.query(query)?.named(&name, &columns)?;
            self.local_tables.push((name.text, rows));
        }
        Ok(())
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values, body_place(body)),
            SetExpr::SetOperation { .. } => self.union(&united(body)?),
            SetExpr::Table(table) => {
                self.named_table(&object_name(table.schema_name.iter().chain(&table.table_name))?, None)
            }
            _ => Err(Missing::Foreign("a statement in the place of a query").into()),
        }
    }

    fn union(&mut self, bodies: &[&SetExpr]) -> Result<Relation> {
        let mut inputs = Vec::new();
        let mut columns = Vec::new();
        for body in bodies {
            let (input, span) = (self.body(body)?, body_place(body));
            columns = if inputs.is_empty() { input.columns.clone() } else { unite(&columns, &input.columns, span)? };
            inputs.push((input, span));
        }
        let mut nodes = Vec::new();
        for (input, span) in &inputs {
            let convert = |(item, column): (Item, &Column)| {
                let (expr, name) = (build::coerce(item.expr, &column.field.ty).at(*span)?, column.field.name.clone());
                Ok(Item { expr, name, ..item })
            };
            let items = input.items(*span).into_iter().zip(&columns).map(convert).collect::<Result<_>>()?;
            nodes.push(self.calc(input, None, items, *span).node);
        }
        Ok(self.add(NodeKind::Union, nodes, columns, inputs[0].1))
    }
}

/// The operands of a chain of UNION ALL, found without recursion.
fn united(mut body: &SetExpr) -> Result<Vec<&SetExpr>> {
    let mut operands = Vec::new();
    while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
        if (op, set_quantifier) != (&SetOperator::Union, &SetQuantifier::All) {
            let error = match op {
                SetOperator::Union if matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct) => {
                    unsupported("UNION without ALL", "write SELECT DISTINCT * FROM (... UNION ALL ...)")
                }
                SetOperator::Union => Missing::Foreign("BY NAME").into(),
                _ => unsupported(
                    &op.to_string(),
                    "tag each side in a UNION ALL, GROUP BY the columns, and test the tags in HAVING",
                ),
            };
            return Err(error.at(body_place(right)));
        }
        operands.push(&**right);
        body = left;
    }
    operands.push(body);
    operands.reverse();
    Ok(operands)
}

/// The columns of a union, given those of its operands so far and of the next.
fn unite(so_far: &[Column], next: &[Column], span: Span) -> Result<Vec<Column>> {
    if so_far.len() != next.len() {
        let message =
            format!("this side of UNION ALL has {}, but the first has {}", columns_counted(next.len()), so_far.len());
        return Err(Diagnostic::new(message).at(span).help("select the same number of columns on every side"));
    }
    let unite = |(left, right): (&Column, &Column)| {
        let name = &left.field.name;
        let ty = build::common_type(&[left.field.ty.clone(), right.field.ty.clone()]).at(span);
        let ty = ty.map_err(|error| error.label(format!("in the column `{name}` of this side of UNION ALL")))?;
        Ok(Column { role: common_role(left, right), ..Column::plain(Field::new(name, ty)) })
    };
    so_far.iter().zip(next).map(unite).collect()
}

fn common_role(left: &Column, right: &Column) -> Role {
    let is_instant = |column: &Column| matches!(column.field.ty.kind, TypeKind::TimestampLtz(_));
    match &left.role {
        _ if is_instant(left) != is_instant(right) => Role::Plain,
        // No watermark closes these, and each side assigned them by its own reading of the clock.
        Role::WindowStart(windowing) | Role::WindowEnd(windowing) if windowing.on_processing_time => Role::Plain,
        role if *role == right.role => role.clone(),
        role if role.outside_window() == right.role.outside_window() => role.outside_window(),
        _ => Role::Plain,
    }
}

/// Refuses the clauses that may follow a query's body.
fn refuse_tail(query: &Query) -> Result<()> {
    let Query {
        with: _,
        body: _,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    let span = query_place(query);
    if let Some(OrderBy { kind, .. }) = order_by {
        let first = if let OrderByKind::Expressions(keys) = kind { keys.first() } else { None };
        return Err(Missing::OrderBy.at(first.map_or(span, |key| place(&key.expr))));
    }
    match limit_clause {
        Some(LimitClause::LimitOffset { limit: Some(count), .. }) => return Err(Missing::Limit.at(place(count))),
        None if fetch.is_none() => {}
        _ => return Err(Diagnostic { message: "OFFSET or FETCH is not supported".into(), ..Missing::Limit.at(span) }),
    }
    let foreign = [
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR after a query"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (!pipe_operators.is_empty(), "`|>`"),
    ];
    refuse_foreign(&foreign, span)
}
