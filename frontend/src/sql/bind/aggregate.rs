//! Binds GROUP BY and DISTINCT, over all rows so far or over windows.

use fuseline_expr::{AggregateCall, Expr, Field};
use fuseline_plan::{Aggregate, Diagnostic, Operation, Phase, Span, WindowAggregate, WindowTime};

use super::relation::Windowing;
use super::window::window_columns;
use super::{Binder, Column, Item, Relation, Role, Scalars};
use crate::{Result, hop};

impl Scalars<'_> {
    /// Makes an expression over the input and the calls read an aggregate's output instead: the
    /// `keys` and then the calls.
    pub fn regroup(&self, expr: &mut Expr, keys: &[Expr], span: Span) -> Result<()> {
        let width = self.scope.columns.len();
        let position = match (keys.iter().position(|key| key == expr), expr.as_column()) {
            (Some(key), _) => key,
            (None, Some(at)) if at >= width => keys.len() + at - width,
            (None, Some(at)) => return Err(self.ungrouped(at, keys, span)),
            (None, None) => {
                return expr.operands_mut().into_iter().try_for_each(|operand| self.regroup(operand, keys, span));
            }
        };
        *expr = Expr::column(position, expr.ty.clone());
        Ok(())
    }

    fn ungrouped(&self, at: usize, keys: &[Expr], span: Span) -> Diagnostic {
        let name = &self.scope.columns[at].field.name;
        let mention = self.mentions.iter().find(|(column, mention)| *column == at && span.to(*mention) == span);
        let help = if keys.iter().any(|key| key.as_literal().is_some()) {
            "a number in GROUP BY is a constant, not a position: name the column there".into()
        } else {
            format!("group by it as well, or aggregate it, as in MAX({name})")
        };
        let error = Diagnostic::new(format!("the column `{name}` is neither grouped nor aggregated"));
        error.at(mention.map_or(span, |(_, mention)| *mention)).help(help)
    }
}

impl Binder<'_> {
    pub(super) fn distinct(&mut self, input: &Relation, span: Span) -> Result<Relation> {
        let keys = input.items(span).into_iter().map(|item| item.expr).collect();
        self.aggregate(input, keys, Vec::new(), span)
    }

    /// Gives the keys and then the calls.
    pub(super) fn aggregate(
        &mut self,
        input: &Relation,
        keys: Vec<Expr>,
        mut calls: Vec<AggregateCall>,
        span: Span,
    ) -> Result<Relation> {
        let input = &self.attach_to_calls(input, &mut calls, span);
        let (input, keys) = self.keys_as_columns(input, keys, span);
        if let Some((windowing, end)) = grouped_window(&input, &keys) {
            hop::check_slices(windowing.window.shape, span)?;
            return Ok(self.window_aggregate(&input, &keys, calls, (windowing, end), span));
        }
        let columns = output_columns(&input, &keys, &calls);
        let aggregate = Aggregate { keys, calls, phase: Phase::Whole, input_updates: false, ttl_ms: None };
        Ok(self.add(Operation::Aggregate(aggregate), vec![input.node], columns, span))
    }

    /// Joins the subqueries that the calls read.
    pub(super) fn attach_to_calls(&mut self, input: &Relation, calls: &mut [AggregateCall], span: Span) -> Relation {
        let operands = calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter));
        self.attach(input, operands.collect(), span)
    }

    /// Appends the keys that are not yet columns, each named by its SQL.
    pub(super) fn keys_as_columns(&mut self, input: &Relation, keys: Vec<Expr>, span: Span) -> (Relation, Vec<usize>) {
        let (mut items, fields) = (input.items(span), fields(input));
        let position = |expr: Expr| {
            expr.as_column().unwrap_or_else(|| {
                let name = expr.display(&fields).to_string();
                items.push(Item { expr, name, span });
                items.len() - 1
            })
        };
        let keys = keys.into_iter().map(position).collect();
        (if items.len() == input.columns.len() { input.clone() } else { self.calc(input, None, items, span) }, keys)
    }

    pub(super) fn window_aggregate(
        &mut self,
        input: &Relation,
        keys: &[usize],
        calls: Vec<AggregateCall>,
        (windowing, end): (Windowing, usize),
        span: Span,
    ) -> Relation {
        let mut bounds = window_columns(windowing);
        let bound_of = |key: &usize| bounds.iter().position(|bound| bound.role == input.columns[*key].role);
        let key_bounds: Vec<_> = keys.iter().map(bound_of).collect();
        let mut other_keys: Vec<_> = keys.iter().filter(|key| bound_of(key).is_none()).copied().collect();
        let session_start = keys.iter().find(|key| bound_of(key) == Some(0)).filter(|_| windowing.window.is_session());
        other_keys.extend(session_start);
        let mut columns = output_columns(input, &other_keys, &calls);
        let (first_call, first_bound) = (other_keys.len(), columns.len());
        if windowing.on_processing_time {
            // No watermark follows these rows, so a second aggregate could not wait for their window.
            bounds.iter_mut().for_each(|bound| bound.role = bound.role.outside_window());
        }
        let mut bound_positions = [first_bound, first_bound + 1, first_bound + 2];
        if session_start.is_some() {
            bound_positions[0] = first_call - 1;
            columns[first_call - 1] = bounds[0].clone();
        }
        columns.extend(bounds);
        let Windowing { window, instants, .. } = windowing;
        let time = WindowTime::Assigned { end };
        let aggregate = WindowAggregate { window, time, instants, keys: other_keys, calls, phase: Phase::Whole };
        let output = self.add(Operation::WindowAggregate(aggregate), vec![input.node], columns, span);

        let mut other_positions = 0..first_call;
        let position =
            |bound: Option<usize>| bound.map(|bound| bound_positions[bound]).or_else(|| other_positions.next());
        let order = key_bounds.into_iter().filter_map(position).chain(first_call..first_bound);
        let mut items: Vec<_> = order.map(|at| output.columns[at].item(at, span)).collect();
        items.iter_mut().zip(keys).for_each(|(item, key)| item.name.clone_from(&input.columns[*key].field.name));
        self.calc(&output, None, items, span)
    }
}

fn fields(input: &Relation) -> Vec<Field> {
    input.columns.iter().map(|column| column.field.clone()).collect()
}

fn output_columns(input: &Relation, keys: &[usize], calls: &[AggregateCall]) -> Vec<Column> {
    let fields = fields(input);
    let keys = keys.iter().map(|key| fields[*key].clone());
    let calls = calls.iter().map(|call| call.result(&fields));
    keys.chain(calls).map(Column::plain).collect()
}

/// The windows whose start and end are both among the keys, and the column of their end.
pub(super) fn grouped_window(input: &Relation, keys: &[usize]) -> Option<(Windowing, usize)> {
    let has_key = |role: Role| keys.iter().any(|key| input.columns[*key].role == role);
    keys.iter().find_map(|&key| match input.columns[key].role {
        Role::WindowEnd(windowing) if has_key(Role::WindowStart(windowing)) => Some((windowing, key)),
        _ => None,
    })
}
