//! Binds ORDER BY, LIMIT, OFFSET and FETCH.

use fuseline_expr::{Expr, Layout, TypeKind, Value};
use fuseline_plan::{Clock, Diagnostic, Operation, Ordered, Ranking, SortKey, Span, Timing, Top, WindowKey, Work};
use sqlparser::ast::{self, Fetch, LimitClause, OrderBy, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr};

use super::{Binder, Column, Item, Relation, Role, Scalars, columns_counted};
use crate::Result;
use crate::sql::refusal::{Missing, refuse_foreign, unsupported};
use crate::sql::syntax::forms::{place, query_place};

/// The result of a query's body, with the columns that only its ORDER BY needs after its own.
pub(super) struct Sortable {
    pub rows: Relation,
    pub width: usize,
    pub order: Vec<SortKey>,
}

/// The names of the select list, for the clauses that may use them.
#[derive(Default)]
pub(super) struct Aliases {
    pub items: Vec<Item>,
    /// Whether an alias hides an input column of the same name.
    pub come_first: bool,
}

impl Binder<'_> {
    /// Binds a query's body with the clauses that follow it.
    pub(super) fn ordered_body(&mut self, query: &Query) -> Result<Relation> {
        let keys = order_keys(query)?;
        let ranks = self.limit(query)?;
        let span = keys.first().map_or_else(|| query_place(query), |key| place(&key.expr));
        let Sortable { mut rows, width, order } = match &*query.body {
            SetExpr::Select(select) => self.sortable_select(select, keys)?,
            SetExpr::Query(inner) if keys.is_empty() && ranks.is_none() => return self.parenthesized(inner),
            body => {
                let rows = self.body(body)?;
                let mut items = rows.items(span);
                let order = self.scalars(&rows).refusing_aggregates("ORDER BY").sort_keys(keys, &mut items)?;
                let width = rows.columns.len();
                Sortable { rows: self.calc(&rows, None, items, span), width, order }
            }
        };
        // As in Flink, only a LIMIT gives the order of a subquery or a view a meaning.
        let is_sorted = self.depth == 1 && !order.is_empty();
        let top = |(first, last)| Top { ranking: Ranking::RowNumber, first, last, shows_rank: false, is_limit: true };
        if let Some(work) = ranks.map(|ranks| Work::Top(top(ranks))).or(is_sorted.then_some(Work::Sort)) {
            rows = self.ordered(&rows, Vec::new(), order, work, Vec::new(), span);
        }
        Ok(self.first_columns(rows, width, span))
    }

    /// Parentheses around a whole query do not make it a subquery.
    fn parenthesized(&mut self, query: &Query) -> Result<Relation> {
        self.depth -= 1;
        let rows = self.query(query);
        self.depth += 1;
        rows
    }

    pub(super) fn first_columns(&mut self, rows: Relation, width: usize, span: Span) -> Relation {
        if rows.columns.len() == width {
            rows
        } else {
            self.calc(&rows, None, rows.items(span)[..width].to_vec(), span)
        }
    }

    /// Gives the input's columns and then the `added` ones.
    pub(super) fn ordered(
        &mut self,
        input: &Relation,
        keys: Vec<usize>,
        mut order: Vec<SortKey>,
        work: Work,
        added: Vec<Column>,
        span: Span,
    ) -> Relation {
        let clock = order.first().and_then(|first| match input.columns[first.column].role.outside_window() {
            Role::EventTime => Some(Clock::Event),
            Role::ProcessingTime => Some(Clock::Processing { descending: first.descending }),
            _ => None,
        });
        if matches!(clock, Some(Clock::Processing { .. })) {
            order.clear();
        }
        let window = super::aggregate::grouped_window(input, &keys)
            .filter(|(windowing, _)| !windowing.on_processing_time)
            .map(|(windowing, end)| WindowKey { end, instants: windowing.instants });
        let mut columns = input.columns.clone();
        // Rows that wait for the end of their window fall behind the watermark.
        for column in columns.iter_mut().filter(|column| window.is_some() && column.role == Role::EventTime) {
            column.role = Role::Plain;
        }
        columns.extend(added);
        let ordered = Ordered {
            keys,
            order,
            clock,
            window,
            work,
            timing: Timing::Updating,
            input_updates: false,
            every_version: false,
        };
        self.add(Operation::Ordered(ordered), vec![input.node], columns, span)
    }

    /// The first and the last position that a query keeps, unless it keeps all.
    fn limit(&self, query: &Query) -> Result<Option<(u64, u64)>> {
        let span = query_place(query);
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(Missing::Foreign("this form of LIMIT").at(span).help("write LIMIT n OFFSET m")),
        };
        let mut count = limit.map(|limit| self.row_count(limit, "LIMIT")).transpose()?;
        if let Some(Fetch { with_ties, percent, quantity }) = &query.fetch {
            refuse_foreign(&[(*percent, "FETCH ... PERCENT"), (count.is_some(), "FETCH after LIMIT")], span)?;
            if *with_ties {
                return Err(unsupported("WITH TIES", "write QUALIFY RANK() OVER (ORDER BY ...) <= n").at(span));
            }
            count = Some(quantity.as_ref().map_or(Ok(1), |quantity| self.row_count(quantity, "FETCH"))?);
        }
        let skipped = offset.map_or(Ok(0), |offset| self.row_count(offset, "OFFSET"))?;
        Ok((skipped > 0 || count.is_some()).then(|| (skipped + 1, count.map_or(u64::MAX, |count| skipped + count))))
    }

    fn row_count(&self, count: &ast::Expr, clause: &'static str) -> Result<u64> {
        let bound = Scalars::new(&self.session.sources, &[]).scalar(count, clause)?;
        whole_number(&bound).and_then(|count| u64::try_from(count).ok()).ok_or_else(|| {
            let error = Diagnostic::new(format!("{clause} needs a constant whole number that is not negative"));
            error.at(place(count)).help(format!("write a number of rows, as in {clause} 10"))
        })
    }
}

impl Scalars<'_> {
    /// Finds each key among the `items` of a select list, by position, alias or expression, or appends it.
    pub(super) fn sort_keys(&mut self, keys: &[OrderByExpr], items: &mut Vec<Item>) -> Result<Vec<SortKey>> {
        let width = items.len();
        self.aliases = Aliases { items: if keys.is_empty() { Vec::new() } else { items.clone() }, come_first: true };
        let mut order = Vec::new();
        for key in keys {
            let (expr, span) = (self.whole(&key.expr)?, place(&key.expr));
            let column = match whole_number(&expr).filter(|_| matches!(key.expr, ast::Expr::Value(_))) {
                Some(position) if (1..=width as i64).contains(&position) => position as usize - 1,
                Some(position) => {
                    let message = format!("ORDER BY {position} is out of range for {}", columns_counted(width));
                    return Err(Diagnostic::new(message).at(span).help("positions in the select list start at 1"));
                }
                None => items.iter().position(|item| item.expr == expr).unwrap_or_else(|| {
                    items.push(Item { expr, name: format!("$f{}", items.len()), span });
                    items.len() - 1
                }),
            };
            order.push(sort_key(key, &items[column].expr, column)?);
        }
        self.aliases = Aliases::default();
        Ok(order)
    }

    /// What a name stands for if it is an alias. The arguments of an aggregate see none.
    pub(super) fn alias(&self, path: &[ast::Ident]) -> Result<Option<Expr>> {
        let ([name], None) = (path, self.no_aggregates_in) else { return Ok(None) };
        let mut named = self.aliases.items.iter().filter(|item| item.name == name.value);
        let Some(first) = named.next() else { return Ok(None) };
        if !self.aliases.come_first && self.scope.columns.iter().any(|column| column.field.name == name.value) {
            return Ok(None);
        }
        if named.any(|other| other.expr != first.expr) {
            return Err(Diagnostic::new(format!("the column name `{}` is ambiguous", name.value))
                .help("the select list has it twice; rename one with AS"));
        }
        Ok(Some(first.expr.clone()))
    }
}

fn order_keys(query: &Query) -> Result<&[OrderByExpr]> {
    match &query.order_by {
        None => Ok(&[]),
        Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => Ok(keys),
        Some(_) => Err(Missing::Foreign("this form of ORDER BY").at(query_place(query)).help("list the keys")),
    }
}

/// Unless told otherwise, NULL sorts as the smallest value.
pub(super) fn sort_key(key: &OrderByExpr, value: &Expr, column: usize) -> Result<SortKey> {
    let (OrderByExpr { expr, options, with_fill }, span) = (key, place(&key.expr));
    let uses_operator = matches!(options.sort, Some(OrderBySort::Using(_)));
    refuse_foreign(&[(with_fill.is_some(), "WITH FILL"), (uses_operator, "ORDER BY ... USING")], span)?;
    if value.ty.layout() == Layout::List && !matches!(value.ty.kind, TypeKind::Array(_)) {
        let error = Diagnostic::new(format!("cannot order by {}: its values have no order", value.ty.kind));
        return Err(error.at(place(expr)).help("order by one of its entries"));
    }
    let descending = options.sort == Some(OrderBySort::Desc);
    Ok(SortKey { column, descending, nulls_first: options.nulls_first.unwrap_or(!descending) })
}

/// The value of a constant of an integer type.
pub(super) fn whole_number(expr: &Expr) -> Option<i64> {
    match fuseline_expr::fold(expr.clone(), &Default::default()).as_literal() {
        Some(Value::Int(number)) if expr.ty.kind.is_integer() => Some(*number),
        _ => None,
    }
}
