//! Dates, times and timestamps: their fields, their windows, and casts among them.

use fuseline_expr::calendar::{MILLIS_PER_DAY, NANOS_PER_SECOND, SECONDS_PER_DAY};
use fuseline_expr::{TimeField, TypeKind};

use super::ir::Reg;

const DAY: i128 = SECONDS_PER_DAY as i128;
const MILLIS: i128 = 1_000;

/// The calendar repeats after 400 years.
const DAYS_PER_ERA: i128 = 146_097;
/// From 0000-03-01 to 1970-01-01. A year that starts in March has its leap day last.
const DAYS_BEFORE_EPOCH: i128 = 719_468;
/// From the first of March to the first of January.
const DAYS_TO_NEW_YEAR: i128 = 306;

/// Whatever is neither a date nor a timestamp counts milliseconds.
fn ticks_per_second(kind: &TypeKind) -> i128 {
    kind.ticks_per_second().map_or(MILLIS, i128::from)
}

/// A count of ticks since 1970-01-01 00:00:00.
#[derive(Clone, Copy)]
struct Moment<'a> {
    ticks: Reg<'a>,
    per_second: i128,
}

impl<'a> Moment<'a> {
    fn new(value: Reg<'a>, kind: &TypeKind) -> Self {
        match kind {
            TypeKind::Date => Self { ticks: value * DAY, per_second: 1 },
            _ => Self { ticks: value, per_second: ticks_per_second(kind) },
        }
    }

    fn days(self) -> Reg<'a> {
        self.ticks.floor_div(self.per_second * DAY)
    }

    /// The time since the last multiple of so many seconds.
    fn within(self, seconds: i128) -> Self {
        Self { ticks: self.ticks.floor_mod(self.per_second * seconds), ..self }
    }

    /// Rounds down to ticks that are no finer than these.
    fn no_finer_than(self, per_second: i128) -> Self {
        if per_second >= self.per_second {
            return self;
        }
        Self { ticks: self.ticks.floor_div(self.per_second / per_second), per_second }
    }

    /// In other ticks, rounding down and wrapping.
    fn count(self, per_second: i128) -> Reg<'a> {
        let coarse = self.no_finer_than(per_second);
        coarse.ticks * (per_second / coarse.per_second)
    }
}

/// A date in the Gregorian calendar. The optimiser drops the parts that are not used.
struct Civil<'a> {
    year: Reg<'a>,
    month: Reg<'a>,
    day: Reg<'a>,
    day_of_year: Reg<'a>,
}

impl<'a> Civil<'a> {
    fn new(days: Reg<'a>) -> Self {
        let shifted = days + DAYS_BEFORE_EPOCH;
        let era = shifted.floor_div(DAYS_PER_ERA);
        let day_of_era = shifted - era * DAYS_PER_ERA;
        let year_of_era = (day_of_era - day_of_era / 1_460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
        let since_march = day_of_era - (year_of_era * 365 + year_of_era / 4 - year_of_era / 100);
        let months = (since_march * 5 + 2) / 153;
        let before_new_year = since_march.below(DAYS_TO_NEW_YEAR);
        let is_leap = (year_of_era & 3).equals(0) & (!(year_of_era % 100).equals(0) | year_of_era.equals(0));
        let after_february = since_march + (365 - DAYS_TO_NEW_YEAR) + is_leap.unsigned();
        Self {
            year: era * 400 + year_of_era + (!before_new_year).unsigned(),
            month: before_new_year.choose(months + 3, months - 9),
            day: since_march - (months * 153 + 2) / 5 + 1,
            day_of_year: before_new_year.choose(after_february, since_march - DAYS_TO_NEW_YEAR) + 1,
        }
    }
}

pub(super) fn extract<'a>(field: TimeField, value: Reg<'a>, kind: &TypeKind) -> Reg<'a> {
    let moment = Moment::new(value, kind);
    let civil = || Civil::new(moment.days());
    let since_monday = || (moment.days() + 3).floor_mod(7);
    // A week belongs to the year of its Thursday.
    let thursday = || Civil::new(moment.days() + 3 - since_monday());
    match field {
        TimeField::Millennium => (civil().year + 999) / 1_000,
        TimeField::Century => (civil().year + 99) / 100,
        TimeField::Decade => civil().year / 10,
        TimeField::Year => civil().year,
        TimeField::IsoYear => thursday().year,
        TimeField::Quarter => (civil().month + 2) / 3,
        TimeField::Month => civil().month,
        TimeField::Week => (thursday().day_of_year + 6) / 7,
        TimeField::Day => civil().day,
        TimeField::DayOfWeek => (moment.days() + 4).floor_mod(7) + 1,
        TimeField::IsoDayOfWeek => since_monday() + 1,
        TimeField::DayOfYear => civil().day_of_year,
        TimeField::Hour => moment.within(DAY).ticks / (moment.per_second * 3_600),
        TimeField::Minute => moment.within(3_600).ticks / (moment.per_second * 60),
        TimeField::Second => moment.within(60).count(1),
        TimeField::Millisecond => moment.within(1).count(MILLIS),
        TimeField::Microsecond => moment.within(1).count(1_000_000),
        TimeField::Nanosecond => moment.within(1).count(NANOS_PER_SECOND.into()),
        TimeField::Epoch => moment.count(1),
    }
}

/// `size` is above zero.
pub(super) fn window_start(time: Reg, size: i64, offset: i64) -> Reg {
    time - (time - i128::from(offset)).floor_mod(size.into())
}

/// To a date, time or timestamp on the same clock. Also gives whether it is out of range, if that
/// can be an error.
pub(super) fn convert<'a>(value: Reg<'a>, from: &TypeKind, to: &TypeKind) -> (Reg<'a>, Option<Reg<'a>>) {
    use TypeKind::{Date, IntervalDayTime, Time, Timestamp, TimestampLtz};
    let (moment, per_second) = (Moment::new(value, from), ticks_per_second(to));
    let precision = match (from, to) {
        (IntervalDayTime, Date) => return (value / i128::from(MILLIS_PER_DAY), None),
        (Timestamp(_), Date) => return (moment.count(1_000) / i128::from(MILLIS_PER_DAY), None),
        (Timestamp(old) | TimestampLtz(old), Timestamp(new) | TimestampLtz(new))
            if old <= new && moment.per_second == per_second =>
        {
            return (value, None);
        }
        (IntervalDayTime, Timestamp(precision) | TimestampLtz(precision)) => *precision.max(&3),
        (_, Time(precision) | Timestamp(precision) | TimestampLtz(precision)) => *precision,
        _ => return (moment.days(), None),
    };
    let whole = if matches!(to, Time(_)) { moment.within(DAY) } else { moment };
    let cut = whole.no_finer_than(per_second.min(10_i128.pow(precision.into())));
    let factor = per_second / cut.per_second;
    let out_of_range = (to.is_finer_than_millis() && factor > 1).then(|| {
        let (least, most) = (i128::from(i64::MIN) / factor, i128::from(i64::MAX) / factor);
        cut.ticks.below(least) | !cut.ticks.below(most + 1)
    });
    (cut.count(per_second), out_of_range)
}
