//! The Gregorian calendar, extended both ways, on days since 1970-01-01.

use crate::Zone;

pub const SECONDS_PER_DAY: i64 = 86_400;
pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The calendar repeats after 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. A year that starts in March has its leap day last.
const DAYS_BEFORE_EPOCH: i64 = 719_468;

/// The year, month and day of a date.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let shifted = days + DAYS_BEFORE_EPOCH;
    let (era, day_of_era) = (shifted.div_euclid(DAYS_PER_ERA), shifted.rem_euclid(DAYS_PER_ERA) as u32);
    let year_of_era = (day_of_era - day_of_era / 1_460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let since_march = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let months = (5 * since_march + 2) / 153;
    let month = if months < 10 { months + 3 } else { months - 9 };
    (era * 400 + i64::from(year_of_era + u32::from(month <= 2)), month, since_march - (153 * months + 2) / 5 + 1)
}

/// The month is from 1 to 12; a day past its end runs into the next.
#[inline]
pub fn days_from_civil(year: i64, month: u32, day: u32) -> i64 {
    let year = year - i64::from(month <= 2);
    let (era, year_of_era) = (year.div_euclid(400), year.rem_euclid(400));
    let since_march = i64::from((153 * ((month + 9) % 12) + 2) / 5) + i64::from(day) - 1;
    era * DAYS_PER_ERA + year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + since_march - DAYS_BEFORE_EPOCH
}

/// Like [`days_from_civil`], but `None` for a date that does not exist.
#[inline]
pub fn checked_days(year: i64, month: u32, day: u32) -> Option<i64> {
    ((1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day))
        .then(|| days_from_civil(year, month, day))
}

#[inline]
pub fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The same day of another month, or that month's last day if it is too short.
pub fn add_months(days: i64, months: i64) -> i64 {
    let (year, month, day) = civil_from_days(days);
    let total = year * 12 + i64::from(month) - 1 + months;
    let (year, month) = (total.div_euclid(12), total.rem_euclid(12) as u32 + 1);
    days_from_civil(year, month, day.min(days_in_month(year, month)))
}

/// 1 on Monday, 7 on Sunday.
pub fn iso_weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7) + 1
}

/// 1 on the first of January.
pub fn day_of_year(days: i64) -> i64 {
    days - days_from_civil(civil_from_days(days).0, 1, 1) + 1
}

/// The ISO year and week: a week belongs to the year of its Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = days + 4 - iso_weekday(days);
    (civil_from_days(thursday).0, (day_of_year(thursday) - 1) / 7 + 1)
}

/// The unit in which a timestamp of this precision is stored.
#[inline]
pub fn ticks_per_second(precision: u8) -> i64 {
    match precision {
        0..=3 => 1_000,
        4..=6 => 1_000_000,
        _ => NANOS_PER_SECOND,
    }
}

/// A timestamp apart from any precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// Since 1970-01-01 00:00:00, rounded down.
    pub seconds: i64,
    pub nanos: u32,
}

impl Moment {
    #[inline]
    pub fn from_ticks(ticks: i64, precision: u8) -> Self {
        let split = |unit: i64| Self {
            seconds: ticks.div_euclid(unit),
            nanos: (ticks.rem_euclid(unit) * (NANOS_PER_SECOND / unit)) as u32,
        };
        // Each arm divides by a constant, which is several times as fast.
        match precision {
            0..=3 => split(1_000),
            4..=6 => split(1_000_000),
            _ => split(NANOS_PER_SECOND),
        }
    }

    /// Drops the digits past `precision`. `None` if the ticks do not fit 64 bits.
    #[inline]
    pub fn to_ticks(self, precision: u8) -> Option<i64> {
        let unit = ticks_per_second(precision);
        let kept = self.nanos - self.nanos % 10_u32.pow(9 - u32::from(precision.min(9)));
        let fraction = kept / (NANOS_PER_SECOND / unit) as u32;
        i64::try_from(i128::from(self.seconds) * i128::from(unit) + i128::from(fraction)).ok()
    }

    pub fn days(self) -> i64 {
        self.seconds.div_euclid(SECONDS_PER_DAY)
    }

    pub fn millis_of_day(self) -> i64 {
        self.seconds.rem_euclid(SECONDS_PER_DAY) * 1_000 + i64::from(self.nanos / 1_000_000)
    }

    pub fn to_wall(self, zone: &Zone) -> Self {
        self.shifted(|millis| zone.to_wall(millis))
    }

    pub fn to_instant(self, zone: &Zone) -> Self {
        self.shifted(|millis| zone.to_instant(millis))
    }

    fn shifted(self, shift: impl Fn(i64) -> i64) -> Self {
        // Far from the ends of i64, where a shift would saturate and lose the offset.
        let probe = self.seconds.clamp(i64::MIN / 2_000, i64::MAX / 2_000) * 1_000;
        Self { seconds: self.seconds + (shift(probe) - probe) / 1_000, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_of_two_eras_follows_the_one_before() {
        let mut expected = (1600, 1, 1);
        for days in days_from_civil(1600, 1, 1)..days_from_civil(2400, 1, 1) {
            let (year, month, day) = expected;
            assert_eq!((civil_from_days(days), checked_days(year, month, day)), (expected, Some(days)));
            expected = match (month, day == days_in_month(year, month)) {
                (12, true) => (year + 1, 1, 1),
                (_, true) => (year, month + 1, 1),
                _ => (year, month, day + 1),
            };
        }
        assert_eq!(civil_from_days(0), (1970, 1, 1));
    }

    #[test]
    fn months_clamp_and_weeks_follow_their_thursday() {
        assert_eq!(civil_from_days(add_months(days_from_civil(2000, 1, 31), 1)), (2000, 2, 29));
        assert_eq!(civil_from_days(add_months(days_from_civil(2024, 2, 29), -12)), (2023, 2, 28));
        assert_eq!(iso_week(days_from_civil(2021, 1, 3)), (2020, 53));
    }

    #[test]
    fn ticks_round_down_and_never_wrap() {
        assert_eq!(Moment::from_ticks(-1, 9).to_ticks(1), Some(-100));
        assert_eq!(Moment::from_ticks(i64::MIN, 9).to_ticks(9), Some(i64::MIN));
        assert_eq!(Moment::from_ticks(days_from_civil(2263, 1, 1) * MILLIS_PER_DAY, 3).to_ticks(9), None);
    }
}
