//! JSON's strings and numbers, spelled as Flink spells them.

use std::fmt::Write;

/// The letters that stand for a character after a backslash.
const SHORT_ESCAPES: [(char, char); 8] =
    [('"', '"'), ('\\', '\\'), ('b', '\x08'), ('f', '\x0C'), ('n', '\n'), ('r', '\r'), ('t', '\t'), ('/', '/')];

pub fn short_escape(letter: char) -> Option<char> {
    SHORT_ESCAPES.iter().find(|(_, meant)| *meant == letter).map(|(escape, _)| *escape)
}

pub fn is_special(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// In quotes, with only the escapes that JSON demands.
pub fn write_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = text.bytes().position(is_special) {
        let special = text.as_bytes()[at];
        out.push_str(&text[..at]);
        match short_escape(special.into()) {
            Some(escape) => out.extend(['\\', escape]),
            None => _ = write!(out, "\\u{special:04X}"),
        }
        text = &text[at + 1..];
    }
    out.extend([text, "\""]);
}

/// The unit of UTF-16 that an escape stands for and the bytes that it takes, given what follows the backslash.
pub fn read_escape(text: &str) -> Option<(u16, usize)> {
    let letter = text.chars().next()?;
    if letter != 'u' {
        return SHORT_ESCAPES.iter().find(|(escape, _)| *escape == letter).map(|(_, meant)| (*meant as u16, 1));
    }
    let digits = text.get(1..5).filter(|digits| !digits.starts_with('+'))?;
    Some((u16::from_str_radix(digits, 16).ok()?, 5))
}

/// `None` at a bad escape. Half a surrogate pair becomes `?`, as in Java.
pub fn unescape(mut text: &str, out: &mut String) -> Option<()> {
    while let Some(at) = text.find('\\') {
        out.push_str(&text[..at]);
        text = &text[at..];
        let before = text.len();
        let units = std::iter::from_fn(|| {
            let (unit, length) = read_escape(text.strip_prefix('\\')?)?;
            text = &text[1 + length..];
            Some(unit)
        });
        out.extend(char::decode_utf16(units).map(|letter| letter.unwrap_or('?')));
        if text.len() == before {
            return None;
        }
    }
    out.push_str(text);
    Some(())
}

/// Respells a number as Java's `BigDecimal` does: `1e2` as `1E+2`, and `1.50` as it is.
pub fn write_number(number: &str, out: &mut String) {
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return out.push_str(number) };
    let scale = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64) - i64::from(exponent);
    let significant = mantissa.trim_start_matches(['0', '.']);
    out.extend((unsigned.len() < number.len() && !significant.is_empty()).then_some('-'));
    let mut digits = if significant.is_empty() { "0" } else { significant }.chars().filter(|digit| *digit != '.');
    let whole = digits.clone().count() as i64 - scale;
    let is_plain = scale >= 0 && whole > -6;
    if is_plain && whole <= 0 {
        out.push_str(&"0.00000"[..(2 - whole) as usize]);
        return out.extend(digits);
    }
    out.extend(digits.by_ref().take(if is_plain { whole as usize } else { 1 }));
    out.extend(digits.clone().next().map(|_| '.'));
    out.extend(digits);
    if !is_plain {
        _ = write!(out, "E{:+}", whole - 1);
    }
}
