//! Reads the arguments that must be known before the job starts: constants, durations and names.

use std::ops::RangeInclusive;

use fuseline_expr::{Context, Expr, TypeKind, Value, fold};
use fuseline_plan::{Diagnostic, Span, units};

use super::builder::Builder;
use super::stream::Stream;
use crate::Result;
use crate::catalog::Name;
use crate::sql::MAX_LENGTH;

const DURATION_FORMS: &str = "write 500ms, 10s, 5 min, 2h, 1d or INTERVAL '10' SECOND";

impl Builder<'_> {
    fn constant(&self, span: Span) -> Result<Expr> {
        Ok(fold(self.session.bind_expression(span, &[])?, &Context::default()))
    }

    pub fn text(&self, span: Span, what: &str) -> Result<String> {
        let wrong = || Diagnostic::new(format!("{what} must be a string")).at(span).help("put it in single quotes");
        if self.source(span).whole_name().is_some() {
            return Err(wrong());
        }
        match self.constant(span)?.as_literal() {
            Some(Value::Text(text)) if text.is_empty() => {
                Err(Diagnostic::new(format!("{what} cannot be empty")).at(span))
            }
            Some(Value::Text(text)) => Ok(text.clone()),
            _ => Err(wrong()),
        }
    }

    pub fn integer(&self, span: Span, what: &str, range: RangeInclusive<i64>) -> Result<i64> {
        let constant = self.constant(span)?;
        match constant.as_literal().filter(|_| constant.ty.kind.is_integer()) {
            Some(Value::Int(number)) if range.contains(number) => Ok(*number),
            Some(Value::Int(number)) => Err(Diagnostic::new(format!("{what} cannot be {number}"))
                .at(span)
                .help(format!("use a number from {} to {}", range.start(), range.end()))),
            _ => Err(Diagnostic::new(format!("{what} must be a constant integer")).at(span)),
        }
    }

    /// In milliseconds.
    pub fn duration(&self, span: Span) -> Result<i64> {
        let written = self.source(span).text.trim_matches('\'');
        let wrong = |message: String| Diagnostic::new(message).at(span).help(DURATION_FORMS);
        if !written.starts_with(|first: char| first.is_ascii_digit())
            && written.to_ascii_lowercase().contains("interval")
        {
            let constant = self.constant(span)?;
            return match (constant.as_literal(), &constant.ty.kind) {
                (Some(Value::Int(millis)), TypeKind::IntervalDayTime)
                    if (-MAX_LENGTH..=MAX_LENGTH).contains(millis) =>
                {
                    Ok(*millis)
                }
                _ => {
                    Err(wrong("a duration must be constant, in days or shorter units, and at most 10,000 years".into()))
                }
            };
        }
        let (sign, amount) = written.strip_prefix('-').map_or((1, written), |amount| (-1, amount));
        match units::parse_duration(amount) {
            Some(duration) if !duration.is_zero() && amount.ends_with(|last: char| last.is_ascii_digit()) => {
                Err(wrong(format!("the duration `{written}` has no unit")))
            }
            Some(duration) if duration.subsec_nanos() % 1_000_000 == 0 => Ok(sign * duration.as_millis() as i64),
            Some(_) => Err(wrong("a duration must be a whole number of milliseconds".into())),
            None => Err(wrong(format!("`{written}` is not a duration"))),
        }
    }

    pub fn name(&self, span: Span, what: &str, help: &str) -> Result<Name> {
        let wrong = || Diagnostic::new(format!("expected the name of a {what}")).at(span).help(help);
        self.source(span).whole_name().ok_or_else(wrong)
    }

    /// The position of a column.
    pub fn column(&self, span: Span, stream: &Stream) -> Result<usize> {
        let name = self.name(span, "column", "compute the value first, with map(*, expr as name)")?;
        let names = || stream.columns.iter().map(|column| column.name.as_str());
        names().position(|known| known == name.text).ok_or_else(|| name.unknown("column", names()))
    }
}
