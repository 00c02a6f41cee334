//! Time zones: between instants and what a wall clock shows.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::calendar::MILLIS_PER_DAY;
use crate::{Fault, Result};

/// What evaluation needs to know of its job.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub zone: Zone,
}

#[derive(Clone, Debug)]
pub struct Zone {
    rules: TimeZone,
    /// The offset in milliseconds, if it never changes.
    fixed: Option<i64>,
}

impl Default for Zone {
    fn default() -> Self {
        Self::utc()
    }
}

impl Zone {
    pub fn utc() -> Self {
        Self { rules: TimeZone::UTC, fixed: Some(0) }
    }

    /// Reads a name such as `Europe/Paris`, or an offset such as `GMT+08:00`.
    pub fn parse(name: &str) -> Result<Self> {
        let rules = match parse_offset(name) {
            Some(offset) => Some(TimeZone::fixed(offset)),
            None => TimeZone::get(name).ok().filter(|rules| !rules.is_unknown()),
        };
        let rules = rules.ok_or_else(|| {
            Fault::input(format!("unknown time zone '{name}'"))
                .advise("use a name such as 'Europe/Paris', or an offset such as 'GMT+08:00'")
        })?;
        let changes = rules.following(Timestamp::MIN).next().is_some();
        let fixed = (!changes).then(|| millis(rules.to_offset(Timestamp::UNIX_EPOCH)));
        Ok(Self { rules, fixed })
    }

    /// The name of the machine's zone, if it has one that is known.
    pub fn system_name() -> Option<String> {
        TimeZone::system().iana_name().filter(|name| Self::parse(name).is_ok()).map(String::from)
    }

    pub fn is_utc(&self) -> bool {
        self.fixed == Some(0)
    }

    /// How many milliseconds the wall clock is ahead of UTC, if that never changes.
    pub fn fixed_offset(&self) -> Option<i64> {
        self.fixed
    }

    pub fn to_wall(&self, epoch_ms: i64) -> i64 {
        epoch_ms.saturating_add(self.fixed.unwrap_or_else(|| millis(self.rules.to_offset(nearest_known(epoch_ms)))))
    }

    /// A time that the clocks skipped moves forward; one that they showed twice is the earlier instant.
    pub fn to_instant(&self, wall_ms: i64) -> i64 {
        let offset = self.fixed.unwrap_or_else(|| {
            let wall = nearest_known(wall_ms);
            let instant = self.rules.to_timestamp(TimeZone::UTC.to_datetime(wall)).unwrap_or(wall);
            (wall.as_second() - instant.as_second()) * 1_000
        });
        wall_ms.saturating_sub(offset)
    }

    /// Like [`Zone::to_instant`], but a time that the clocks showed twice is the later instant.
    pub fn to_later_instant(&self, wall_ms: i64) -> i64 {
        let earlier = self.to_instant(wall_ms);
        let next_day = earlier.saturating_add(MILLIS_PER_DAY);
        let later = wall_ms.saturating_sub(self.to_wall(next_day) - next_day);
        if self.to_wall(later) == wall_ms { later } else { earlier }
    }
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1_000
}

/// The second that holds a time, kept well within the years that zone rules cover.
fn nearest_known(millis: i64) -> Timestamp {
    const LIMIT: i64 = 253_000_000_000;
    Timestamp::from_second(millis.div_euclid(1_000).clamp(-LIMIT, LIMIT)).unwrap_or(Timestamp::UNIX_EPOCH)
}

fn parse_offset(name: &str) -> Option<Offset> {
    let signed = name.strip_prefix("GMT").or_else(|| name.strip_prefix("UTC")).unwrap_or(name);
    if matches!(name, "GMT" | "UTC" | "Z") {
        return Some(Offset::UTC);
    }
    let digits = signed.strip_prefix(['+', '-'])?;
    let without_colon = || digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or_else(without_colon).unwrap_or((digits, "0"));
    let (hours, minutes) = (i32::from(hours.parse::<u8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    let seconds = (hours <= 18 && minutes < 60).then_some(hours * 3_600 + minutes * 60)?;
    Offset::from_seconds(if signed.starts_with('-') { -seconds } else { seconds }).ok()
}

#[cfg(test)]
mod tests {
    use super::Zone;

    const HOUR: i64 = 3_600_000;

    #[test]
    fn names_and_offsets_are_read() {
        let offset = |name| Zone::parse(name).map(|zone| zone.to_wall(0)).ok();
        assert_eq!(offset("Asia/Kolkata"), Some(11 * HOUR / 2));
        assert_eq!(offset("GMT-08:00"), Some(-8 * HOUR));
        assert_eq!(offset("Mars/Olympus"), None);
        assert!(Zone::parse("Etc/UTC").unwrap().is_utc());
        assert!(!Zone::parse("Europe/London").unwrap().is_utc());
    }

    #[test]
    fn a_gap_moves_forward_and_an_overlap_takes_the_earlier_instant() {
        let zone = Zone::parse("America/New_York").unwrap();
        let (spring, autumn) = (19_792 * 24 * HOUR, 20_030 * 24 * HOUR);
        assert_eq!(zone.to_wall(zone.to_instant(spring + 2 * HOUR)), spring + 3 * HOUR);
        assert_eq!(zone.to_instant(autumn + HOUR), autumn + 5 * HOUR);
        assert_eq!(zone.to_instant(i64::MAX), i64::MAX);
    }
}
