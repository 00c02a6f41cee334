//! The fields of a time, and the time of day.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use super::Operand;
use super::declare::Parameter::Any;
use super::declare::{Call, Function, function};
use crate::{Expr, Result, TimeField, TypeKind, build};

pub(super) fn functions() -> Vec<Function> {
    let field = |usage, summary, field| {
        function(usage, &[Any], summary)
            .typed(move |call| call.into_arguments().and_then(|[time]| build::extract(field, time)))
    };
    let local =
        |usage, summary, kind: TypeKind| function(usage, &[], summary).typed(move |_| build::cast(now(), kind.clone()));
    let instant =
        |usage, summary| function(usage, &[], summary).returns(TypeKind::TimestampLtz(3)).volatile().kernel(clock);
    vec![
        field("YEAR(time)", "The year. Also `EXTRACT(YEAR FROM time)`, and so on.", TimeField::Year)
            .example("YEAR(DATE '2024-02-29')", "2024"),
        field("QUARTER(time)", "The quarter, from 1.", TimeField::Quarter).example("QUARTER(DATE '2024-02-29')", "1"),
        field("MONTH(time)", "The month, from 1.", TimeField::Month).example("MONTH(DATE '2024-02-29')", "2"),
        field("WEEK(time)", "The ISO week.", TimeField::Week).example("WEEK(DATE '2021-01-03')", "53"),
        field("DAYOFYEAR(time)", "The day of the year.", TimeField::DayOfYear)
            .example("DAYOFYEAR(DATE '2024-02-29')", "60"),
        field("DAYOFMONTH(time)", "The day of the month.", TimeField::Day)
            .alias(&["DAY"])
            .example("DAYOFMONTH(DATE '2024-02-29')", "29"),
        field("DAYOFWEEK(time)", "The day of the week, 1 on Sunday.", TimeField::DayOfWeek)
            .example("DAYOFWEEK(DATE '2024-02-29')", "5"),
        field("HOUR(time)", "The hour.", TimeField::Hour).example("HOUR(TIME '13:05:09')", "13"),
        field("MINUTE(time)", "The minute.", TimeField::Minute).example("MINUTE(TIME '13:05:09')", "5"),
        field("SECOND(time)", "The second.", TimeField::Second).example("SECOND(TIME '13:05:09')", "9"),
        instant("NOW()", "The instant at which the row's batch is processed.")
            .alias(&["CURRENT_TIMESTAMP", "CURRENT_ROW_TIMESTAMP"])
            .example("TYPEOF(NOW())", "TIMESTAMP_LTZ(3) NOT NULL"),
        instant("PROCTIME()", "The same; as a computed column, it lets windows follow processing time.")
            .example("TYPEOF(PROCTIME())", "TIMESTAMP_LTZ(3) NOT NULL"),
        function("CURRENT_WATERMARK(time)", &[Any], CURRENT_WATERMARK).volatile().typed(|call| {
            match call.arguments[0].ty.kind.clone() {
                kind if kind.ticks_per_second() == Some(1_000) => Ok(call.with_type(kind.nullable())),
                _ => Err(call.wrong(0, "a column with a WATERMARK")),
            }
        }),
        local("LOCALTIMESTAMP", "The wall-clock time in the local time zone.", TypeKind::Timestamp(3))
            .example("TYPEOF(LOCALTIMESTAMP)", "TIMESTAMP(3) NOT NULL"),
        local("CURRENT_DATE", "The local date.", TypeKind::Date).example("TYPEOF(CURRENT_DATE)", "DATE NOT NULL"),
        local("CURRENT_TIME", "The local time of day.", TypeKind::Time(0))
            .alias(&["LOCALTIME"])
            .example("TYPEOF(CURRENT_TIME)", "TIME(0) NOT NULL"),
    ]
}

const CURRENT_WATERMARK: &str =
    "In SQL, the watermark that the row met, or NULL before the first. See [Time](time.md#late-rows).";

pub(super) fn now() -> Expr {
    Call { name: "NOW", arguments: Vec::new() }.returning(TypeKind::TimestampLtz(3))
}

fn clock(_: &[Operand], rows: usize) -> Result<ArrayRef> {
    Ok(Arc::new(Int64Array::from_value(jiff::Timestamp::now().as_millisecond(), rows)))
}
