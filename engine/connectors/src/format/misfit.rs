//! Tells a user why a value does not fit its column, and what would read it.

use std::num::{IntErrorKind, ParseIntError};

use fuseline_expr::{Fault, TypeKind};

use super::column::Column;

/// How much of a value a message shows.
const SHOWN_CHARACTERS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    Malformed,
    OutOfRange,
    /// NULL or absent, in a NOT NULL column.
    Null,
}

impl From<ParseIntError> for Misfit {
    fn from(error: ParseIntError) -> Self {
        match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => Self::OutOfRange,
            _ => Self::Malformed,
        }
    }
}

impl Misfit {
    /// Gives the advice that holds in any format; a format may know better.
    pub fn explain(self, column: &Column, value: &str) -> Fault {
        let (name, kind, shown) = (&column.path, &column.ty.kind, quote(value));
        match self {
            Self::Malformed => Fault::input(format!("column `{name}`: cannot read {shown} as {kind}"))
                .advise(how_to_read(kind, value.trim())),
            Self::OutOfRange => Fault::input(format!("column `{name}`: {shown} is out of range for {kind}"))
                .advise(if kind.is_timestamp() { "declare a precision of 6 or less" } else { "declare a wider type" }),
            Self::Null => Fault::input(format!("column `{name}` is NOT NULL, but has no value"))
                .advise("declare it without NOT NULL, and outside the primary key"),
        }
    }
}

fn how_to_read(kind: &TypeKind, value: &str) -> String {
    let is_number = value.parse::<f64>().is_ok_and(f64::is_finite);
    let expected = match kind {
        _ if kind.is_integer() && is_number => return "declare the column as DOUBLE or DECIMAL".into(),
        _ if kind.is_timestamp() && is_number => {
            return "declare the column as BIGINT, and compute the time with TO_TIMESTAMP_LTZ".into();
        }
        TypeKind::Timestamp(_) if value.ends_with('Z') && value.contains(' ') => {
            return "declare a time that ends in Z as TIMESTAMP_LTZ".into();
        }
        TypeKind::Timestamp(_) => "a TIMESTAMP looks like 2024-01-31 23:59:00.5",
        TypeKind::TimestampLtz(_) => "a TIMESTAMP_LTZ looks like 2024-01-31 23:59:00.5Z",
        TypeKind::Date => "a DATE looks like 2024-01-31",
        TypeKind::Time(_) => "a TIME looks like 23:59:00",
        TypeKind::Boolean => "a BOOLEAN is true or false",
        TypeKind::Binary(_) | TypeKind::Varbinary(_) => "bytes are written in Base64",
        _ => return "declare the column as STRING and convert it in the query".into(),
    };
    format!("{expected}; for another form, declare the column as STRING and convert it in the query")
}

/// Input as a message may show it: in quotes, shortened, and with nothing that a terminal would act on.
pub fn quote(text: &str) -> String {
    let mut shown = String::from("'");
    let mut characters = text.chars();
    for character in characters.by_ref().take(SHOWN_CHARACTERS) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + if characters.next().is_some() { "...'" } else { "'" }
}
