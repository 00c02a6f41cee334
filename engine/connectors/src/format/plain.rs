//! Scalars as files spell them, before any quoting. [`Column::parse`](super::column::Column::parse) reads them back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fuseline_expr::text;

use super::cells::Cell;
use super::time::{self, TimestampStyle};

#[derive(Clone, Copy)]
pub struct Plain {
    pub timestamps: TimestampStyle,
    /// Whether 100.00 is written as `1E+2`, as Flink does unless it is told otherwise.
    pub scientific: bool,
}

impl Plain {
    /// For values that are not in a record, such as those in a folder's name.
    pub const EXACT: Self = Self { timestamps: TimestampStyle::Sql, scientific: false };

    /// A scalar's text, or `None` for NULL.
    pub fn text(self, cell: &Cell) -> Option<String> {
        let mut out = Vec::new();
        self.write(&mut out, cell);
        String::from_utf8(out).ok().filter(|_| !matches!(cell, Cell::Null))
    }

    /// Writes nothing for NULL or a nested value: each format has its own way with those.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, cell: &Cell) {
        match *cell {
            Cell::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Cell::Integer(value) | Cell::Months(value) | Cell::Millis(value) => text::write_integer(out, value),
            Cell::Float(value) => text::write_float(out, value),
            Cell::Double(value) => text::write_double(out, value),
            Cell::Decimal(digits, scale) if self.scientific => write_shortest(out, digits, scale),
            Cell::Decimal(digits, scale) => text::write_decimal(out, digits, scale),
            Cell::Text(value) => out.extend_from_slice(value.as_bytes()),
            Cell::Bytes(value) => out.extend_from_slice(BASE64_STANDARD.encode(value).as_bytes()),
            Cell::Date(days) => text::write_date(out, days),
            Cell::Time(moment) => time::write_time_of_day(out, moment),
            Cell::Timestamp(moment) => time::write_timestamp(out, moment, self.timestamps),
            Cell::Instant(moment) => {
                time::write_timestamp(out, moment, self.timestamps);
                out.push(b'Z');
            }
            Cell::Null | Cell::Array(..) | Cell::Map(..) | Cell::Row(..) => {}
        }
    }
}

/// Drops trailing zeros, also those before the point.
fn write_shortest(out: &mut Vec<u8>, mut digits: i128, scale: u8) {
    let mut scale = if digits == 0 { 0 } else { i32::from(scale) };
    while digits != 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    write_big_decimal(out, digits, scale);
}

/// As Java prints a `BigDecimal`: with an exponent if the scale is negative or the value is tiny.
pub fn write_big_decimal(out: &mut Vec<u8>, digits: i128, scale: i32) {
    let after_first = digits.unsigned_abs().checked_ilog10().unwrap_or(0);
    let exponent = after_first as i32 - scale;
    if scale >= 0 && exponent >= -6 {
        return text::write_decimal(out, digits, scale as u8);
    }
    text::write_decimal(out, digits, after_first as u8);
    out.extend_from_slice(if exponent < 0 { b"E" } else { b"E+" });
    text::write_integer(out, exponent.into());
}
