//! Binds calls with OVER, named windows and QUALIFY.
//!
//! A call first stands in its expression as a marker, whose operands are all the values that it
//! reads. So GROUP BY rewrites those as it does any others. [`Binder::compute`] then makes an
//! operation for each window, and puts that operation's columns in the place of the markers.

use std::collections::HashMap;

use fuseline_expr::{Expr, ExprKind, Field, TypeKind, Value, build};
use fuseline_plan::{Diagnostic, Frame, Over, OverCall, Ranking, SortKey, Span, Work};
use sqlparser::ast::{
    self, Function, FunctionArg, FunctionArgExpr, NamedWindowDefinition, NamedWindowExpr, Select, WindowSpec,
    WindowType,
};

use super::call::{Call, expressions};
use super::order::{Aliases, sort_key, whole_number};
use super::scalar::condition;
use super::{Binder, Column, Item, Placed, Relation, Scalars};
use crate::Result;
use crate::sql::refusal::refuse_foreign;
use crate::sql::syntax::forms::place;
use crate::sql::syntax::name_of;

/// The functions that exist only with OVER.
pub const OVER_FUNCTIONS: [&str; 8] =
    ["CUME_DIST", "DENSE_RANK", "LAG", "LEAD", "NTILE", "PERCENT_RANK", "RANK", "ROW_NUMBER"];

/// Followed by the call's position in [`Overs::calls`]. No user can call a function of such a name.
const MARKER: &str = "$over ";

/// The named windows of one SELECT, and the calls that it has made so far.
pub(super) struct Overs {
    windows: HashMap<String, WindowSpec>,
    calls: Vec<(Marked, Span)>,
}

/// A marker's operands are the keys of PARTITION BY and of ORDER BY, and then the call's expressions.
#[derive(PartialEq)]
struct Marked {
    keys: usize,
    /// Each names its operand.
    order: Vec<SortKey>,
    /// `None` for a call that reads no frame.
    frame: Option<Frame>,
    call: OverCall,
}

/// The calls that one operation computes.
struct Window {
    keys: Vec<Expr>,
    order: Vec<(SortKey, Expr)>,
    frame: Option<Frame>,
    calls: Vec<OverCall>,
    span: Span,
}

impl Overs {
    pub fn of(select: &Select) -> Result<Self> {
        let mut overs = Self { windows: HashMap::new(), calls: Vec::new() };
        for NamedWindowDefinition(name, window) in &select.named_window {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => overs.named(other)?.clone(),
                NamedWindowExpr::WindowSpec(window) => overs.completed(window)?,
            };
            let name = name_of(name)?;
            if overs.windows.insert(name.text.clone(), window).is_some() {
                return Err(name.repeated("window"));
            }
        }
        Ok(overs)
    }

    fn named(&self, name: &ast::Ident) -> Result<&WindowSpec> {
        let name = name_of(name)?;
        self.windows.get(&name.text).ok_or_else(|| name.unknown("window", self.windows.keys().map(String::as_str)))
    }

    /// A window with the clauses of the one that it builds on.
    fn completed(&self, window: &WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &window.window_name else { return Ok(window.clone()) };
        let base = self.named(name)?;
        if !window.partition_by.is_empty()
            || (!window.order_by.is_empty() && !base.order_by.is_empty())
            || (window.window_frame.is_some() && base.window_frame.is_some())
        {
            return Err(Diagnostic::new(format!("a window cannot change the clauses of `{}`", name.value))
                .at(name_of(name)?.span)
                .help("it may only add an ORDER BY or a frame that the named window lacks"));
        }
        Ok(WindowSpec {
            window_name: None,
            partition_by: base.partition_by.clone(),
            order_by: [&base.order_by[..], &window.order_by].concat(),
            window_frame: window.window_frame.clone().or(base.window_frame.clone()),
        })
    }

    /// Adds a marker's call to its window, and gives the positions of both.
    fn place(&self, marker: usize, operands: &[Expr], windows: &mut Vec<Window>) -> (usize, usize) {
        let (marked, span) = &self.calls[marker];
        let keys = operands[..marked.keys].to_vec();
        let order: Vec<_> = marked.order.iter().map(|key| (*key, operands[key.column].clone())).collect();
        let mut call = marked.call.clone();
        let arguments = &operands[keys.len() + order.len()..];
        call.expressions_mut().into_iter().zip(arguments).for_each(|(old, new)| old.clone_from(new));
        let suits = |window: &Window| {
            let frames = window.frame.as_ref().zip(marked.frame.as_ref());
            window.keys == keys && window.order == order && frames.is_none_or(|(one, other)| one == other)
        };
        let at = windows.iter().position(suits).unwrap_or_else(|| {
            windows.push(Window { keys, order, frame: None, calls: Vec::new(), span: *span });
            windows.len() - 1
        });
        let Window { frame, calls, .. } = &mut windows[at];
        *frame = frame.take().or(marked.frame.clone());
        let position = calls.iter().position(|other| *other == call).unwrap_or_else(|| {
            calls.push(call);
            calls.len() - 1
        });
        (at, position)
    }
}

impl Scalars<'_> {
    pub(super) fn over_call(&mut self, function: &Function, window: &WindowType, span: Span) -> Result<Expr> {
        let Some(mut overs) = self.overs.take_if(|_| self.no_aggregates_in.is_none()) else {
            let clause = self.no_aggregates_in.map_or("here".into(), |clause| format!("in {clause}"));
            return Err(Diagnostic::new(format!("OVER is not allowed {clause}"))
                .help("compute it in the select list of a subquery, or filter by it with QUALIFY"));
        };
        let window = match window {
            WindowType::NamedWindow(name) => overs.named(name)?.clone(),
            WindowType::WindowSpec(window) => overs.completed(window)?,
        };
        let mut operands =
            self.bind_all(window.partition_by.iter().chain(window.order_by.iter().map(|it| &it.expr)))?;
        let keys = window.partition_by.len();
        let order = window.order_by.iter().zip(keys..).map(|(key, at)| sort_key(key, &operands[at], at));
        let order = order.collect::<Result<_>>()?;
        let frame = window.window_frame.as_ref().map(|frame| self.frame(frame, &operands[keys..], span)).transpose()?;
        let mut call = self.analytic(&Call::of(function, span)?, span)?;
        operands.extend(call.expressions_mut().into_iter().map(|expr| expr.clone()));
        let (ty, frame) = (call.ty(), matches!(call, OverCall::Aggregate(_)).then(|| frame.unwrap_or_default()));
        let marked = Marked { keys, order, frame, call };
        let at = overs.calls.iter().position(|(other, _)| *other == marked).unwrap_or_else(|| {
            overs.calls.push((marked, span));
            overs.calls.len() - 1
        });
        self.overs = Some(overs);
        Ok(Expr { kind: ExprKind::Call { function: format!("{MARKER}{at}"), arguments: operands }, ty })
    }

    fn analytic(&mut self, call: &Call, span: Span) -> Result<OverCall> {
        let name = call.name.to_ascii_uppercase();
        let arguments = match call.arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "COUNT" => Vec::new(),
            arguments => self.bind_all(expressions(&name, arguments, span)?)?,
        };
        if build::is_aggregate(&name) {
            let filter = call.filter.map(|filter| self.bind(filter)).transpose()?;
            return Ok(OverCall::Aggregate(build::aggregate_with_nulls(
                &name,
                arguments,
                call.distinct,
                filter,
                call.keeps_nulls,
            )?));
        }
        refuse_foreign(
            &[
                (call.distinct, "DISTINCT here"),
                (call.filter.is_some(), "FILTER here"),
                (call.keeps_nulls.is_some(), "this clause about NULLs"),
            ],
            span,
        )?;
        let misuse = |usage: &str| Diagnostic::new(format!("{name} cannot take these arguments")).help(usage);
        Ok(match (name.as_str(), &arguments[..]) {
            ("ROW_NUMBER", []) => OverCall::Ranking(Ranking::RowNumber),
            ("RANK", []) => OverCall::Ranking(Ranking::Rank),
            ("DENSE_RANK", []) => OverCall::Ranking(Ranking::DenseRank),
            ("PERCENT_RANK", []) => OverCall::PercentRank,
            ("CUME_DIST", []) => OverCall::CumeDist,
            ("NTILE", _) => match arguments.iter().map(whole_number).collect::<Vec<_>>()[..] {
                [Some(tiles @ 1..)] => OverCall::Ntile(tiles.unsigned_abs()),
                _ => return Err(misuse("write NTILE(n), with a constant above zero")),
            },
            ("LAG" | "LEAD", _) => {
                let offset = arguments.get(1).map_or(Some(1), whole_number);
                let offset = offset.and_then(|offset| offset.checked_mul(if name == "LAG" { -1 } else { 1 }));
                let (Some(offset), 1..=3) = (offset, arguments.len()) else {
                    return Err(misuse(&format!("write {name}(value [, rows [, default]]); `rows` is a constant")));
                };
                let default = arguments.get(2).cloned().unwrap_or(Expr::literal(Value::Null, TypeKind::Null));
                let ty = build::common_type(&[arguments[0].ty.clone(), default.ty.clone()])?;
                let (value, default) = (build::coerce(arguments[0].clone(), &ty)?, build::coerce(default, &ty)?);
                OverCall::Shift { offset, value, default }
            }
            (name, _) if OVER_FUNCTIONS.contains(&name) => return Err(misuse(&format!("write {name}()"))),
            _ => {
                return Err(Diagnostic::new(format!("{name} is not a function that takes OVER"))
                    .help(format!("those are the aggregates, and {}", OVER_FUNCTIONS.join(", "))));
            }
        })
    }

    /// Binds QUALIFY, which may use the aliases of the select list.
    pub(super) fn qualify(&mut self, test: &ast::Expr, items: &[Item]) -> Result<Item> {
        self.aliases = Aliases { items: items.to_vec(), come_first: false };
        let (expr, span) = (self.whole(test)?, place(test));
        self.aliases = Aliases::default();
        Ok(Item { expr: condition(expr, "QUALIFY").at(span)?, name: String::new(), span })
    }
}

impl Binder<'_> {
    /// Filters by `having`, computes the `items` with their OVER calls, and filters by `qualify`.
    pub(super) fn compute(
        &mut self,
        mut input: Relation,
        [having, mut qualify]: [Option<Expr>; 2],
        mut items: Vec<Item>,
        overs: Option<Overs>,
        span: Span,
    ) -> Relation {
        let overs = match overs {
            Some(overs) if qualify.is_some() || !overs.calls.is_empty() => overs,
            _ => return self.calc(&input, having, items, span),
        };
        input = self.calc(&input, having, input.items(span), span);
        let mut markers = Vec::new();
        items.iter_mut().map(|item| &mut item.expr).chain(&mut qualify).for_each(|it| find_markers(it, &mut markers));
        let mut windows = Vec::new();
        let place = |(marker, expr): &(usize, &mut Expr)| {
            overs.place(*marker, &expr.operands().into_iter().cloned().collect::<Vec<_>>(), &mut windows)
        };
        let places: Vec<_> = markers.iter().map(place).collect();
        let mut first_columns = Vec::new();
        for window in windows {
            let calls = window.calls.len();
            input = self.over(&input, window);
            first_columns.push(input.columns.len() - calls);
        }
        for ((_, expr), (window, call)) in markers.into_iter().zip(places) {
            *expr = Expr::column(first_columns[window] + call, expr.ty.clone());
        }
        self.calc(&input, qualify, items, span)
    }

    fn over(&mut self, input: &Relation, Window { keys, order, frame, calls, span }: Window) -> Relation {
        let (directions, values): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let (input, mut keys) = self.keys_as_columns(input, [keys, values].concat(), span);
        let sorted = keys.split_off(keys.len() - directions.len());
        let order = directions.into_iter().zip(sorted).map(|(key, column)| SortKey { column, ..key }).collect();
        let column = |(at, call): (usize, &OverCall)| Column::plain(Field::new(format!("over${at}"), call.ty()));
        let added = (input.columns.len()..).zip(&calls).map(column).collect();
        self.ordered(&input, keys, order, Work::Over(Over { frame: frame.unwrap_or_default(), calls }), added, span)
    }
}

fn find_markers<'e>(expr: &'e mut Expr, found: &mut Vec<(usize, &'e mut Expr)>) {
    let marker = match &expr.kind {
        ExprKind::Call { function, .. } => function.strip_prefix(MARKER).and_then(|at| at.parse().ok()),
        _ => None,
    };
    match marker {
        Some(marker) => found.push((marker, expr)),
        None => expr.operands_mut().into_iter().for_each(|operand| find_markers(operand, found)),
    }
}
