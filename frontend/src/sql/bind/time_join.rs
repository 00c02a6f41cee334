//! Recognises the joins that time bounds, and says which time attributes outlast them.

use std::mem::discriminant;

use fuseline_expr::{ArithmeticOp, CompareOp, Expr, ExprKind, Value};
use fuseline_plan::{Calc, Diagnostic, Interval, JoinKind, JoinTime, NodeKind, Operation, Side, Span};
use sqlparser::ast;

use super::relation::Windowing;
use super::{Binder, Column, Item, MAX_LENGTH, Relation, Role};
use crate::Result;
use crate::sql::syntax::forms::place;

/// The time at which FOR SYSTEM_TIME reads a table.
#[derive(Clone, Copy)]
pub(super) enum AsOf {
    /// A column of the join's left side.
    EventTime(usize),
    ProcessingTime,
}

/// What one term says of a right column less a left one, in milliseconds.
struct Limits {
    columns: [usize; 2],
    lower: Option<i64>,
    upper: Option<i64>,
}

impl Binder<'_> {
    /// Notes that the join which takes `table` as its right side reads it FOR SYSTEM_TIME AS OF `time`.
    pub(super) fn table_as_of(
        &mut self,
        table: Relation,
        time: &ast::Expr,
        left: Option<&[Column]>,
    ) -> Result<Relation> {
        let span = place(time);
        let Some(left) = left else {
            let error = Diagnostic::new("FOR SYSTEM_TIME is only for the right side of a join").at(span);
            return Err(error.help("remove it, or write FROM t JOIN this FOR SYSTEM_TIME AS OF t.time ON ..."));
        };
        let expr = self.scalars_over(left).scalar(time, "FOR SYSTEM_TIME")?;
        let at = expr.as_column();
        let as_of = match (Item { expr, name: String::new(), span }.column(left).role.outside_window(), at) {
            (Role::EventTime, Some(at)) => AsOf::EventTime(at),
            (Role::ProcessingTime, _) => AsOf::ProcessingTime,
            _ => {
                let error = Diagnostic::new("FOR SYSTEM_TIME AS OF needs a time attribute of the left side").at(span);
                return Err(error.help(
                    "name its column that has a WATERMARK, or one declared AS PROCTIME(); \
                     an event time does not outlast a regular join or a GROUP BY without windows",
                ));
            }
        };
        // A node of its own, as others may read the same table plainly.
        let projection = table.items(span).into_iter().map(|item| item.expr).collect();
        let rows = self.add(Operation::Calc(Calc { filter: None, projection }), vec![table.node], table.columns, span);
        self.tables_as_of.insert(rows.node, as_of);
        Ok(rows)
    }

    /// How time bounds a join, if it does. Takes out the `terms` that the answer stands for.
    pub(super) fn join_time(
        &self,
        kind: JoinKind,
        sides: [&Relation; 2],
        terms: &mut Vec<Expr>,
        span: Span,
    ) -> Result<Option<JoinTime>> {
        if let Some(as_of) = self.tables_as_of.get(&sides[1].node) {
            return time_as_of(*as_of, kind, sides, span).map(Some);
        }
        let limits: Vec<_> = terms.iter().map(|term| self.limits(term, sides[0].columns.len())).collect();
        let is_outer = matches!(kind, JoinKind::Left | JoinKind::Right | JoinKind::Full);
        let is_test = matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark);
        if let Some(window) = equal_windows(sides, &limits).filter(|_| kind == JoinKind::Inner || is_outer || is_test) {
            return Ok(Some(window));
        }
        if kind != JoinKind::Inner && !is_outer {
            return Ok(None);
        }
        let mut pairs: Vec<_> = limits.iter().flatten().map(|limits| limits.columns).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let Some((columns, interval)) =
            pairs.into_iter().find_map(|it| Some((it, self.interval(kind, sides, it, &limits)?)))
        else {
            return Ok(None);
        };
        if interval.kept.is_none() {
            let mut limits = limits.iter();
            terms.retain(|_| limits.next().and_then(Option::as_ref).is_none_or(|limits| limits.columns != columns));
        }
        Ok(Some(JoinTime::Interval(interval)))
    }

    /// The interval to which all limits hold two columns, if these are times that move on.
    fn interval(
        &self,
        kind: JoinKind,
        sides: [&Relation; 2],
        columns: [usize; 2],
        limits: &[Option<Limits>],
    ) -> Option<Interval> {
        let roles = [0, 1].map(|side| sides[side].columns[columns[side]].role.outside_window());
        let is_kept = |side: Side| {
            kind == JoinKind::Inner
                && roles[side.other() as usize] == Role::EventTime
                && self.is_end_of_closed_window(sides[side as usize], columns[side as usize])
        };
        let (times, kept) = match roles {
            [Role::EventTime, Role::EventTime] => (Some(columns), None),
            [Role::ProcessingTime, Role::ProcessingTime] => (None, None),
            _ => (Some(columns), Some(Side::BOTH.into_iter().find(|side| is_kept(*side))?)),
        };
        let own = || limits.iter().flatten().filter(|limits| limits.columns == columns);
        let (lower, upper) = (own().filter_map(|it| it.lower).max()?, own().filter_map(|it| it.upper).min()?);
        Some(Interval { times, lower, upper, kept })
    }

    /// Whether a column is the end of the window that a row sums up. That is ahead of the watermark.
    fn is_end_of_closed_window(&self, rows: &Relation, column: usize) -> bool {
        let mut node = &self.graph.nodes[rows.node];
        while let Some(Operation::Calc(_)) = node.operation() {
            node = &self.graph.nodes[node.inputs[0]];
        }
        matches!(node.operation(), Some(Operation::WindowAggregate(_)))
            && matches!(
                rows.columns[column].role,
                Role::WindowEnd(Windowing { instants: false, on_processing_time: false, .. })
            )
    }

    fn limits(&self, term: &Expr, left_width: usize) -> Option<Limits> {
        let ExprKind::Compare(op, first, second) = &term.kind else { return None };
        let ((first, first_shift), (second, second_shift)) = (self.shifted_time(first)?, self.shifted_time(second)?);
        // Limits on the first column less the second.
        let gap = second_shift - first_shift;
        let (lower, upper) = match op {
            CompareOp::Equal => (Some(gap), Some(gap)),
            CompareOp::Less => (None, Some(gap - 1)),
            CompareOp::LessOrEqual => (None, Some(gap)),
            CompareOp::Greater => (Some(gap + 1), None),
            CompareOp::GreaterOrEqual => (Some(gap), None),
            CompareOp::NotEqual | CompareOp::Distinct => return None,
        };
        match [first, second].map(|column| Side::locate(column, left_width)) {
            [(Side::Right, right), (Side::Left, left)] => Some(Limits { columns: [left, right], lower, upper }),
            [(Side::Left, left), (Side::Right, right)] => {
                Some(Limits { columns: [left, right], lower: upper.map(|it| -it), upper: lower.map(|it| -it) })
            }
            _ => None,
        }
    }

    /// The column of milliseconds that an expression reads, and the constant that it adds.
    fn shifted_time(&self, expr: &Expr) -> Option<(usize, i64)> {
        if !expr.ty.kind.is_timestamp() || expr.ty.kind.ticks_per_second() != Some(1_000) {
            return None;
        }
        match &expr.kind {
            ExprKind::Column(column) => Some((*column, 0)),
            ExprKind::Cast { input, .. } if keeps_time(input, expr) => self.shifted_time(input),
            ExprKind::Arithmetic(op @ (ArithmeticOp::Add | ArithmeticOp::Subtract), time, length) => {
                let ((column, shift), Value::Int(length)) = (self.shifted_time(time)?, self.constant(length)?) else {
                    return None;
                };
                let shift =
                    if *op == ArithmeticOp::Add { shift.checked_add(length) } else { shift.checked_sub(length) };
                shift.filter(|shift| (-MAX_LENGTH..=MAX_LENGTH).contains(shift)).map(|shift| (column, shift))
            }
            _ => None,
        }
    }

    /// Makes the regular join that gives `rows` one that `time` bounds.
    pub(super) fn bound_by_time(&mut self, rows: &mut Relation, time: JoinTime, sides: [&Relation; 2]) {
        let NodeKind::Operation(operation) = &mut self.graph.nodes[rows.node].kind else { return };
        let Operation::Join(join) = &mut **operation else { return };
        let shown = Side::BOTH.into_iter().filter(|side| *side == Side::Left || join.kind.gives_pairs());
        let inputs = shown.flat_map(|side| sides[side as usize].columns.iter().map(move |input| (side, &input.role)));
        for (column, (side, role)) in rows.columns.iter_mut().zip(inputs) {
            column.role = match (&time, side) {
                (JoinTime::Lookup(_), Side::Left) => role.clone(),
                (JoinTime::Window { ends, .. }, _)
                    if windowing(role) == windowing(&sides[0].columns[ends[0]].role)
                        && !join.kind.keeps_unmatched(side.other()) =>
                {
                    role.clone()
                }
                (JoinTime::Interval(Interval { times: Some(_), kept: None, .. }), _)
                | (JoinTime::Temporal { .. }, Side::Left) => role.outside_window(),
                _ => continue,
            };
        }
        join.time = Some(time);
        self.described.insert(rows.node, rows.columns.clone());
    }
}

fn time_as_of(as_of: AsOf, kind: JoinKind, [left, right]: [&Relation; 2], span: Span) -> Result<JoinTime> {
    let refuse = |problem: String, help: &str| Err(Diagnostic::new(problem).at(span).help(help));
    if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
        let problem = format!("FOR SYSTEM_TIME needs an inner or a left join, but this is a {}", kind.canonical());
        return refuse(problem, "write JOIN or LEFT JOIN");
    }
    let AsOf::EventTime(at) = as_of else { return Ok(JoinTime::Lookup(None)) };
    let Some(version) = right.columns.iter().position(|column| column.role.outside_window() == Role::EventTime) else {
        return refuse(
            "a temporal join needs a versioned table, which has a primary key and an event time".into(),
            "give the table a PRIMARY KEY and a WATERMARK, and keep that time in any view of it; \
             or, to look rows up in a bounded table, join AS OF a column declared AS PROCTIME()",
        );
    };
    let [own, other] = [&left.columns[at].field, &right.columns[version].field];
    if discriminant(&own.ty.kind) != discriminant(&other.ty.kind) {
        let kinds = format!("`{}` is {} and `{}` is {}", own.name, own.ty.kind, other.name, other.ty.kind);
        return refuse(format!("a temporal join needs event times of one type, but {kinds}"), "declare them alike");
    }
    Ok(JoinTime::Temporal { times: [at, version] })
}

/// The join of windows, if the limits say that both bounds of event-time windows are equal.
fn equal_windows(sides: [&Relation; 2], limits: &[Option<Limits>]) -> Option<JoinTime> {
    let equal = || {
        let pairs = limits.iter().flatten().filter(|it| (it.lower, it.upper) == (Some(0), Some(0)));
        let roles = pairs.map(|it| (it.columns, [0, 1].map(|side| &sides[side].columns[it.columns[side]].role)));
        roles.filter(|(_, [left, right])| left == right).map(|(columns, [role, _])| (columns, role))
    };
    equal().find_map(|(ends, role)| match role {
        Role::WindowEnd(windowing @ Windowing { on_processing_time: false, instants, .. }) => {
            let has_starts = equal().any(|(_, role)| *role == Role::WindowStart(*windowing));
            has_starts.then_some(JoinTime::Window { ends, instants: *instants })
        }
        _ => None,
    })
}

fn windowing(role: &Role) -> Option<&Windowing> {
    match role {
        Role::WindowStart(windowing) | Role::WindowEnd(windowing) | Role::WindowTime(windowing) => Some(windowing),
        _ => None,
    }
}

/// Whether a cast only allows a timestamp more digits.
fn keeps_time(input: &Expr, cast: &Expr) -> bool {
    use fuseline_expr::TypeKind::{Timestamp, TimestampLtz};
    matches!(
        (&input.ty.kind, &cast.ty.kind),
        (Timestamp(from), Timestamp(to)) | (TimestampLtz(from), TimestampLtz(to)) if from <= to
    )
}
