//! Binds the older windows of `GROUP BY TUMBLE(...)`, and the functions that give their bounds.

use fuseline_expr::{AggregateCall, Expr, functions};
use fuseline_plan::{Diagnostic, Span, Window};
use sqlparser::ast;

use super::group_by::named_call;
use super::relation::Windowing;
use super::window::{Signature, window_columns};
use super::{Binder, Column, Relation, Scalars};
use crate::Result;
use crate::sql::syntax::forms::place;

const WINDOWS: [&str; 3] = ["TUMBLE", "HOP", "SESSION"];
/// The first three stand for a window's three columns.
const BOUNDS: [&str; 4] = ["_START", "_END", "_ROWTIME", "_PROCTIME"];

#[derive(Clone)]
pub(super) struct GroupWindow {
    name: String,
    arguments: Vec<Expr>,
    window: Window,
    time: usize,
    span: Span,
}

impl GroupWindow {
    pub fn bounds(&self, input: &Relation) -> [Column; 3] {
        window_columns(Windowing::of(self.window, &input.columns[self.time]))
    }
}

pub(super) fn is_window(key: &ast::Expr) -> bool {
    named_call(key).is_some_and(|(name, _)| WINDOWS.contains(&name.as_str()))
}

/// The windows, and the functions for their bounds.
pub fn group_window_functions() -> impl Iterator<Item = String> {
    WINDOWS.into_iter().flat_map(|window| std::iter::once("").chain(BOUNDS).map(move |bound| [window, bound].concat()))
}

/// The window that a function belongs to, and the rest of its name, which is in upper case.
pub(super) fn split_name(name: &str) -> Option<(&str, &str)> {
    let (window, bound) = name.split_at(name.find('_').unwrap_or(name.len()));
    (WINDOWS.contains(&window) && (bound.is_empty() || BOUNDS.contains(&bound))).then_some((window, bound))
}

impl Binder<'_> {
    pub(super) fn group_window(&self, input: &Relation, calls: &[&ast::Expr]) -> Result<Option<GroupWindow>> {
        if let Some(second) = calls.get(1) {
            let error = Diagnostic::new("GROUP BY takes only one window").at(place(second));
            return Err(error.help("window the result again in an outer query"));
        }
        let Some((span, (name, given))) = calls.first().and_then(|call| Some((place(call), named_call(call)?))) else {
            return Ok(None);
        };
        let lengths = if name == "HOP" {
            "slide, size"
        } else if name == "TUMBLE" {
            "size"
        } else {
            "gap"
        };
        let usage = format!("write {name}(time, {lengths}), with lengths such as INTERVAL '1' MINUTE");
        let mut scalars = self.scalars(input);
        let arguments =
            given.iter().map(|argument| scalars.scalar(argument, "a window")).collect::<Result<Vec<_>>>()?;
        let time =
            arguments.first().and_then(Expr::as_column).filter(|_| given.len() == 1 + lengths.split(',').count());
        let Some(time) = time else {
            return Err(Diagnostic::new(format!("{name} needs a time column and its {lengths}")).at(span).help(usage));
        };
        let window =
            self.shape(Signature::named(&name, span)?, &given[1..], span).map_err(|error| error.help(usage))?;
        Ok(Some(GroupWindow { name, arguments, window, time, span }))
    }

    /// Gives the keys, the window's three columns and the calls.
    pub(super) fn aggregate_group_window(
        &mut self,
        input: &Relation,
        &GroupWindow { window, time, span, .. }: &GroupWindow,
        keys: Vec<Expr>,
        mut calls: Vec<AggregateCall>,
    ) -> Result<Relation> {
        let input = &self.attach_to_calls(input, &mut calls, span);
        let (input, mut keys) = self.keys_as_columns(input, keys, span);
        let partition = if window.is_session() { keys.clone() } else { Vec::new() };
        let assigned = self.assign_windows(&input, window, (time, span), partition, span)?;
        let start = input.columns.len();
        keys.extend(start..assigned.columns.len());
        let windowing = Windowing::of(window, &input.columns[time]);
        let mut output = self.window_aggregate(&assigned, &keys, calls, (windowing, start + 1), span);
        output.columns.iter_mut().for_each(|column| column.role = column.role.outside_window());
        Ok(output)
    }
}

impl Scalars<'_> {
    /// `TUMBLE_START` and its kin, by the two parts of their names.
    pub(super) fn window_bound(&mut self, (name, bound): (&str, &str), arguments: &[&ast::Expr]) -> Result<Expr> {
        let Some(bound_at) = BOUNDS.iter().position(|known| *known == bound) else {
            return Err(Diagnostic::new(format!("{name} is a window, not a value")).help(format!(
                "list it in GROUP BY, outside any grouping sets, and select {name}_START or {name}_END"
            )));
        };
        let arguments =
            arguments.iter().map(|argument| self.scalar(argument, "a window")).collect::<Result<Vec<_>>>()?;
        let is_meant = |window: &&GroupWindow| window.name == name && window.arguments == arguments;
        let Some(window) = self.group_by.window.as_ref().filter(is_meant).filter(|_| self.no_aggregates_in.is_none())
        else {
            return Err(Diagnostic::new(format!("{name}{bound} needs a matching {name} in GROUP BY"))
                .help("give both the same arguments, and use it in the select list or HAVING, outside aggregates"));
        };
        let by_clock = Windowing::of(window.window, &self.scope.columns[window.time]).on_processing_time;
        match bound {
            "_PROCTIME" => Ok(functions::bind("PROCTIME", Vec::new())?),
            "_ROWTIME" if by_clock => Err(Diagnostic::new("a window on processing time has no event time")
                .help(format!("use {name}_PROCTIME or {name}_END"))),
            _ => Ok(self.group_by.keys[self.group_by.keys.len() - 3 + bound_at].clone()),
        }
    }
}
