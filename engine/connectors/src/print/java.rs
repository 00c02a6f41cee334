//! Values as Flink's print sink shows them, which is as Java's `toString` does.

use fuseline_expr::calendar::Moment;
use fuseline_expr::text;

use crate::format::cells::{Cell, separated};
use crate::format::plain::{Plain, write_big_decimal};
use crate::format::time::write_fraction;

pub fn write(out: &mut Vec<u8>, cell: Cell) {
    match cell {
        Cell::Null => out.extend_from_slice(b"null"),
        Cell::Decimal(digits, scale) => write_big_decimal(out, digits, scale.into()),
        Cell::Bytes(bytes) => list(out, "[", bytes, b']', |out, byte| text::write_integer(out, (*byte as i8).into())),
        Cell::Time(moment) => clock(out, moment, true),
        Cell::Timestamp(moment) | Cell::Instant(moment) => {
            let is_instant = matches!(cell, Cell::Instant(_));
            text::write_date(out, moment.days());
            out.push(b'T');
            clock(out, moment, !is_instant);
            out.extend(is_instant.then_some(b'Z'));
        }
        Cell::Months(0) => out.extend_from_slice(b"P0D"),
        Cell::Months(months) => out.extend_from_slice(format!("P{months}M").as_bytes()),
        Cell::Millis(millis) => duration(out, millis),
        Cell::Array(items, range) => list(out, "[", range, b']', |out, at| write(out, items.get(at))),
        Cell::Row(_, fields, row) => list(out, "+I[", fields, b']', |out, field| write(out, field.get(row))),
        Cell::Map([keys, values], range) => list(out, "{", range, b'}', |out, at| {
            write(out, keys.get(at));
            out.push(b'=');
            write(out, values.get(at));
        }),
        _ => Plain::EXACT.write(out, &cell),
    }
}

fn list<T>(
    out: &mut Vec<u8>,
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: u8,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.extend_from_slice(open.as_bytes());
    separated(out, items, b", ", write);
    out.push(close);
}

/// The fraction has 3, 6 or 9 digits. If `brief`, a whole minute has no seconds.
fn clock(out: &mut Vec<u8>, moment: Moment, brief: bool) {
    text::write_time(out, moment.millis_of_day(), 0);
    let end = out.len();
    write_fraction(out, moment.nanos);
    match out.len() - end {
        0 if brief && moment.seconds % 60 == 0 => out.truncate(end - ":00".len()),
        0 => {}
        written => out.resize(end + 1 + (written - 1).next_multiple_of(3), b'0'),
    }
}

/// As in `PT1H30M0.5S`, with the sign on each part.
fn duration(out: &mut Vec<u8>, millis: i64) {
    out.extend_from_slice(b"PT");
    for (amount, unit) in [(millis / 3_600_000, b'H'), (millis / 60_000 % 60, b'M')] {
        if amount != 0 {
            text::write_integer(out, amount);
            out.push(unit);
        }
    }
    let rest = millis % 60_000;
    if rest != 0 || millis == 0 {
        out.extend((rest < 0).then_some(b'-'));
        text::write_integer(out, rest.abs() / 1_000);
        write_fraction(out, (rest.abs() % 1_000 * 1_000_000) as u32);
        out.push(b'S');
    }
}
