//! Binds the frame of an OVER window: ROWS or RANGE, and its two ends.

use fuseline_expr::{Context, Expr, TypeKind, Value, build, fold};
use fuseline_plan::{Diagnostic, Frame, Span};
use sqlparser::ast::{WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::Scalars;
use super::order::whole_number;
use crate::Result;
use crate::sql::refusal::Missing;
use crate::sql::syntax::forms::place;

const DAY: i64 = 86_400_000;

impl Scalars<'_> {
    /// `order` has the values of the window's ORDER BY.
    pub(super) fn frame(&mut self, frame: &WindowFrame, order: &[Expr], span: Span) -> Result<Frame> {
        let WindowFrame { units, start_bound, end_bound } = frame;
        let in_rows = match units {
            WindowFrameUnits::Rows => true,
            WindowFrameUnits::Range => false,
            WindowFrameUnits::Groups => return Err(Missing::Foreign("GROUPS").at(span).help("write ROWS or RANGE")),
        };
        let end_bound = end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        let start = self.frame_end(start_bound, in_rows, order)?;
        let end = self.frame_end(end_bound, in_rows, order)?;
        let size = |distance: &Value| match distance {
            Value::Int(whole) => *whole as f64,
            Value::Float(real) => *real,
            _ => 0.0,
        };
        if *start_bound == WindowFrameBound::Following(None)
            || *end_bound == WindowFrameBound::Preceding(None)
            || start.as_ref().zip(end.as_ref()).is_some_and(|(start, end)| size(start) > size(end))
        {
            return Err(Diagnostic::new("this frame ends before it starts")
                .at(span)
                .help("name the earlier end first, as in BETWEEN 3 PRECEDING AND CURRENT ROW"));
        }
        Ok(Frame { in_rows, start, end })
    }

    fn frame_end(&mut self, end: &WindowFrameBound, in_rows: bool, order: &[Expr]) -> Result<Option<Value>> {
        let (written, sign) = match end {
            WindowFrameBound::CurrentRow => return Ok(Frame::CURRENT_ROW),
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => return Ok(None),
            WindowFrameBound::Preceding(Some(distance)) => (distance, -1),
            WindowFrameBound::Following(Some(distance)) => (distance, 1),
        };
        let bound = self.scalar(written, "a frame")?;
        let distance = match order {
            _ if in_rows => whole_number(&bound).map(Value::Int).ok_or("a whole number of rows"),
            [key] => range_distance(bound, &key.ty.kind),
            _ => {
                return Err(Diagnostic::new("a RANGE frame with a distance needs exactly one key in ORDER BY")
                    .at(place(written))
                    .help("order by the one value that the distance applies to, or count rows with ROWS"));
            }
        };
        let wanted = match distance {
            Ok(Value::Int(whole @ 0..)) => return Ok(Some(Value::Int(whole * i64::from(sign)))),
            Ok(Value::Float(real)) if real >= 0.0 => return Ok(Some(Value::Float(real * f64::from(sign)))),
            Ok(_) => "one that is not negative",
            Err(wanted) => wanted,
        };
        Err(Diagnostic::new("this is no distance for the frame")
            .at(place(written))
            .help(format!("write a constant: {wanted}")))
    }
}

/// A distance in the unit that values of the `key` are stored in, or what it should have been.
fn range_distance(distance: Expr, key: &TypeKind) -> Result<Value, &'static str> {
    let constant = |expr: Expr| fold(expr, &Context::default()).as_literal().cloned();
    let converted = |kind: TypeKind| {
        Some(distance.clone()).filter(|it| it.ty.kind.is_numeric()).and_then(|it| constant(build::cast(it, kind).ok()?))
    };
    let millis = || match (&distance.ty.kind, constant(distance.clone())) {
        (TypeKind::IntervalDayTime, Some(Value::Int(millis))) => Some(millis),
        _ => None,
    };
    let an_interval = "an interval of days, hours, minutes or seconds, such as INTERVAL '1' HOUR";
    match key {
        TypeKind::Float | TypeKind::Double => converted(TypeKind::Double).ok_or("a number"),
        TypeKind::Decimal { scale, .. } => {
            let has_more_digits = matches!(distance.ty.kind, TypeKind::Decimal { scale: own, .. } if own > *scale);
            let units = match converted(TypeKind::Decimal { precision: 38, scale: *scale }) {
                Some(Value::Decimal(units)) if !has_more_digits => i64::try_from(units).ok(),
                _ => None,
            };
            units.map(Value::Int).ok_or("a number with the decimal places of the sort key, and at most 18 digits")
        }
        _ if key.is_integer() => whole_number(&distance).map(Value::Int).ok_or("a whole number, as the sort key is"),
        TypeKind::Date => {
            millis().filter(|it| it % DAY == 0).map(|it| Value::Int(it / DAY)).ok_or("an interval of whole days")
        }
        TypeKind::Time(_) | TypeKind::IntervalDayTime => millis().map(Value::Int).ok_or(an_interval),
        _ => {
            let ticks = key.ticks_per_second().ok_or("a number of ROWS, as the sort key is no number or time")? / 1_000;
            millis().and_then(|millis| millis.checked_mul(ticks)).map(Value::Int).ok_or(an_interval)
        }
    }
}
