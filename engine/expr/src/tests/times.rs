use super::*;
use crate::TimeField;
use crate::TypeKind::*;
use crate::build::IntervalUnit::{self, *};

fn interval(content: &str, unit: IntervalUnit) -> Expr {
    build::interval(content, unit, None).unwrap()
}

#[test]
fn interval_literals_are_checked() {
    for (content, from, to, expected) in [
        ("1 02:03:04.5", Day, Some(Second), "+1 02:03:04.500"),
        ("-36", Hour, None, "-1 12:00:00.000"),
        ("1-2", Year, Some(Month), "+1-02"),
        ("1:60", Hour, Some(Minute), "'1:60' is not a valid INTERVAL HOUR TO MINUTE"),
        ("1.5", Day, None, "'1.5' is not a valid INTERVAL DAY"),
        ("999999999999", Day, None, "'999999999999' is not a valid INTERVAL DAY"),
        ("1", Month, Some(Day), "there is no INTERVAL MONTH TO DAY"),
    ] {
        let shown = build::interval(content, from, to).map(|literal| Table::default().show(&literal));
        assert_eq!(shown.unwrap_or_else(|error| error.message), expected);
    }
}

#[test]
fn intervals_move_times() {
    let mut table = Table::default();
    let (date, time) = (table.column(Date, "2024-02-29"), table.column(Time(0), "23:59:59"));
    let (fine, count) = (table.column(Timestamp(9), "2024-02-29 13:05:09.123456789"), table.column(Int, "3"));
    table.check(apply(&date, "-", &interval("10", Day)), "2024-02-19");
    table.check(apply(&date, "+", &interval("25", Hour)), "2024-03-01");
    table.check(apply(&date, "-", &interval("1", Year)), "2023-02-28");
    table.check(apply(&date, "+", &apply(&count, "*", &interval("1", Day))), "2024-03-03");
    table.check(apply(&interval("2", Hour), "+", &time), "01:59:59");
    table.check(apply(&fine, "+", &interval("0.5", Second)), "2024-02-29 13:05:09.623456789");
    table.check(apply(&fine, "+", &interval("100000", Day)), "a time is out of the range of TIMESTAMP(9)");
    table.check(apply(&fine, "+", &interval("300", Year)), "a time is out of the range of TIMESTAMP(9)");
}

#[test]
fn timestamps_compare_beyond_the_range_of_nanoseconds() {
    let mut table = Table::default();
    let fine = table.column(Timestamp(9), "2024-01-01 00:00:00.000000001|2024-01-01");
    let coarse = table.column(Timestamp(3), "2024-01-01|9999-12-31");
    table.check(apply(&fine, ">", &coarse), "TRUE|FALSE");
    table.check(apply(&fine, "<", &build::typed_literal(Timestamp(0), "9999-12-31 00:00:00").unwrap()), "TRUE|TRUE");
    table.check(apply(&coarse, "=", &string("2024-01-01 00:00:00")), "TRUE|FALSE");
}

#[test]
fn instants_follow_the_zone() {
    let mut table = Table::in_zone("America/New_York");
    let wall = table.column(Timestamp(3), "2024-03-10 01:59:59|2024-03-10 02:30:00");
    let instant = cast(&wall, TimestampLtz(0));
    table.check(apply(&instant, "+", &interval("1", Hour)), "2024-03-10 03:59:59|2024-03-10 04:30:00");
    table.check(apply(&instant, "=", &string("2024-03-10 03:30:00")), "FALSE|TRUE");
    table.check(build::extract(TimeField::Hour, instant.clone()).unwrap(), "1|3");
    table.check(build::extract(TimeField::Epoch, instant).unwrap(), "1710053999|1710055800");
}

#[test]
fn fields_and_windows_hold_before_1970() {
    let mut table = Table::default();
    let time = table.column(Timestamp(3), "2021-01-03 07:30:00.5|1969-12-31 23:59:59.999");
    for (field, expected) in [
        (TimeField::IsoYear, "2020|1970"),
        (TimeField::Week, "53|1"),
        (TimeField::DayOfWeek, "1|4"),
        (TimeField::Century, "21|20"),
        (TimeField::Minute, "30|59"),
        (TimeField::Millisecond, "500|999"),
        (TimeField::Epoch, "1609659000|-1"),
    ] {
        table.check(build::extract(field, time.clone()).unwrap(), expected);
    }
    table.check(
        build::window_start(time, 3_600_000, 60_000).unwrap(),
        "2021-01-03 07:01:00.000|1969-12-31 23:01:00.000",
    );
}
