//! Durations and sizes, as Flink's settings and table options spell them and as people read them.

use std::time::Duration;

/// Reads `100 ms`, `5s`, `2 min`, `1 h` or `1 d`. A bare number is milliseconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (amount, unit) = split_unit(text)?;
    let nanos: u64 = match unit.as_str() {
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => 1,
        "µs" | "us" | "micro" | "micros" | "microsecond" | "microseconds" => 1_000,
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => 1_000_000_000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * 1_000_000_000,
        "h" | "hour" | "hours" => 3_600 * 1_000_000_000,
        "d" | "day" | "days" => 86_400 * 1_000_000_000,
        _ => return None,
    };
    amount.checked_mul(nanos).map(Duration::from_nanos)
}

/// Reads `512m`, `2 gb` or `64kb` as bytes, in powers of 1,024. A bare number is bytes.
pub fn parse_size(text: &str) -> Option<u64> {
    let (amount, unit) = split_unit(text)?;
    let shift = match unit.as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" | "kib" | "kibibytes" => 10,
        "m" | "mb" | "mib" | "mebibytes" => 20,
        "g" | "gb" | "gib" | "gibibytes" => 30,
        "t" | "tb" | "tib" | "tebibytes" => 40,
        _ => return None,
    };
    amount.checked_mul(1 << shift)
}

/// Reads `true` or `false`, in any letter case.
pub fn parse_flag(text: &str) -> Option<bool> {
    text.trim().to_ascii_lowercase().parse().ok()
}

/// Such as `1 row` and `12,000 rows`.
pub fn show_count(amount: u64, noun: &str) -> String {
    let mut digits = amount.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    format!("{digits} {noun}{}", if amount == 1 { "" } else { "s" })
}

/// Rounds to a tenth of the largest unit that fits.
pub fn show_duration(millis: u64) -> String {
    show_in(millis, &[(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1_000, "s")], "ms")
}

pub fn show_size(bytes: u64) -> String {
    show_in(bytes, &[(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")], "B")
}

fn show_in(amount: u64, units: &[(u64, &str)], least: &str) -> String {
    let (size, unit) = units.iter().copied().find(|(size, _)| amount >= *size).unwrap_or((1, least));
    format!("{} {unit}", (amount as f64 * 10.0 / size as f64).round() / 10.0)
}

fn split_unit(text: &str) -> Option<(u64, String)> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, unit.trim().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_flinks() {
        assert_eq!(parse_duration(" 2 MIN"), Some(Duration::from_secs(120)));
        assert_eq!(parse_duration("250"), Some(Duration::from_millis(250)));
        assert_eq!(parse_duration("1.5 s"), None);
        assert_eq!(parse_duration("99999999999999 d"), None);
        assert_eq!(parse_size("3m"), Some(3 << 20));
        assert_eq!(parse_size("lots"), None);
    }

    #[test]
    fn figures_are_easy_to_read() {
        let counts = [1, 999, 1_000, 12_345_678].map(|amount| show_count(amount, "row"));
        assert_eq!(counts, ["1 row", "999 rows", "1,000 rows", "12,345,678 rows"]);
        assert_eq!([0, 999, 5_040, 90_000].map(show_duration), ["0 ms", "999 ms", "5 s", "1.5 min"]);
        assert_eq!([12, 3 << 19].map(show_size), ["12 B", "1.5 MiB"]);
    }
}
