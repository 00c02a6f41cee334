//! Fields of times, and the starts of windows.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Int64Type;

use crate::arrays::{integers, primitive};
use crate::calendar::{self, Moment, SECONDS_PER_DAY};
use crate::{TimeField, TypeKind};

/// A DATE at its midnight, a TIME on 1970-01-01, or a timestamp.
#[inline]
pub(super) fn moment(value: i64, kind: &TypeKind) -> Moment {
    match *kind {
        TypeKind::Date => Moment { seconds: value * SECONDS_PER_DAY, nanos: 0 },
        TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => Moment::from_ticks(value, precision),
        _ => Moment::from_ticks(value, 3),
    }
}

pub(super) fn extract(field: TimeField, array: &ArrayRef, kind: &TypeKind) -> ArrayRef {
    let fields = integers(array).iter().map(|value| field_of(field, moment(*value, kind))).collect();
    primitive::<Int64Type>(fields, array.nulls().cloned())
}

#[inline]
fn field_of(field: TimeField, moment: Moment) -> i64 {
    let days = moment.days();
    let civil = || calendar::civil_from_days(days);
    match field {
        TimeField::Millennium => (civil().0 + 999) / 1_000,
        TimeField::Century => (civil().0 + 99) / 100,
        TimeField::Decade => civil().0 / 10,
        TimeField::Year => civil().0,
        TimeField::IsoYear => calendar::iso_week(days).0,
        TimeField::Quarter => civil().1.div_ceil(3).into(),
        TimeField::Month => civil().1.into(),
        TimeField::Week => calendar::iso_week(days).1,
        TimeField::Day => civil().2.into(),
        TimeField::DayOfWeek => calendar::iso_weekday(days) % 7 + 1,
        TimeField::IsoDayOfWeek => calendar::iso_weekday(days),
        TimeField::DayOfYear => calendar::day_of_year(days),
        TimeField::Hour => moment.seconds.rem_euclid(SECONDS_PER_DAY) / 3_600,
        TimeField::Minute => moment.seconds.rem_euclid(3_600) / 60,
        TimeField::Second => moment.seconds.rem_euclid(60),
        TimeField::Millisecond => (moment.nanos / 1_000_000).into(),
        TimeField::Microsecond => (moment.nanos / 1_000).into(),
        TimeField::Nanosecond => moment.nanos.into(),
        TimeField::Epoch => moment.seconds,
    }
}

pub(super) fn window_start(array: &ArrayRef, size: i64, offset: i64) -> ArrayRef {
    let start = |time: &i64| time.wrapping_sub(time.wrapping_sub(offset).rem_euclid(size));
    primitive::<Int64Type>(integers(array).iter().map(start).collect(), array.nulls().cloned())
}
