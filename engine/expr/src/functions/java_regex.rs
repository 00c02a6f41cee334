//! Regular expressions in Java's syntax.
//!
//! Most run in linear time and allocate nothing. Those that need backtracking (look-around,
//! back-references, possessive quantifiers) get a limited number of steps.

use std::fmt::Display;
use std::ops::Range;

use crate::{Fault, Result};

pub(super) const MAX_BACKTRACKS: usize = 10_000_000;

pub(super) enum JavaRegex {
    Linear(regex::Regex, regex::CaptureLocations),
    Backtracking(Box<fancy_regex::Regex>),
}

pub(super) fn bad_pattern(pattern: &str, reason: impl Display) -> Fault {
    let reason = reason.to_string();
    let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Fault::input(format!("bad pattern '{pattern}': {reason}"))
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let Translation { regex, possessive } = translate(pattern);
        if !possessive && let Ok(linear) = regex::Regex::new(&regex) {
            let groups = linear.capture_locations();
            return Ok(Self::Linear(linear, groups));
        }
        match fancy_regex::RegexBuilder::new(&regex).backtrack_limit(MAX_BACKTRACKS).build() {
            Ok(regex) => Ok(Self::Backtracking(Box::new(regex))),
            // The position would be one in the translation.
            Err(fancy_regex::Error::ParseError(_, reason)) => Err(bad_pattern(pattern, reason)),
            Err(error) => Err(bad_pattern(pattern, error)),
        }
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self {
            Self::Linear(regex, _) => Ok(regex.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    /// The first match that starts at or after byte `from`.
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        Ok(match self {
            _ if from > text.len() => None,
            Self::Linear(regex, _) => regex.find_at(text, from).map(|found| found.range()),
            Self::Backtracking(regex) => regex.find_from_pos(text, from).map_err(gave_up)?.map(|found| found.range()),
        })
    }

    /// A group of the first match.
    pub fn group(&mut self, text: &str, group: usize) -> Result<Option<Range<usize>>> {
        match self {
            _ if group == 0 => self.find(text, 0),
            Self::Linear(regex, groups) => {
                let found = regex.captures_read(groups, text).and_then(|_| groups.get(group));
                Ok(found.map(|(start, end)| start..end))
            }
            Self::Backtracking(regex) if group >= regex.captures_len() => Ok(None),
            Self::Backtracking(regex) => {
                Ok(regex.captures(text).map_err(gave_up)?.and_then(|groups| Some(groups.get(group)?.range())))
            }
        }
    }
}

fn gave_up(_: fancy_regex::Error) -> Fault {
    Fault::input(format!("a regular expression backtracked too much on one string (at most {MAX_BACKTRACKS} steps)"))
        .advise("avoid nested repetition, or do without look-around and back-references")
}

struct Translation {
    regex: String,
    /// The linear engine would accept `a++`, and read it as `(a+)+`.
    possessive: bool,
}

/// Escapes that Java confines to ASCII, or that mean something else here.
const ESCAPES: [(&str, &str); 23] = [
    ("d", "[0-9]"),
    ("D", "[^0-9]"),
    ("w", "[0-9A-Za-z_]"),
    ("W", "[^0-9A-Za-z_]"),
    ("s", r"[ \t-\r]"),
    ("S", r"[^ \t-\r]"),
    ("h", r"[\t\p{Zs}]"),
    ("H", r"[^\t\p{Zs}]"),
    ("v", r"[\n-\r\x85\x{2028}\x{2029}]"),
    ("<", "<"),
    (">", ">"),
    ("p{Alpha}", "[A-Za-z]"),
    ("p{Alnum}", "[0-9A-Za-z]"),
    ("p{Digit}", "[0-9]"),
    ("p{XDigit}", "[0-9A-Fa-f]"),
    ("p{Lower}", "[a-z]"),
    ("p{Upper}", "[A-Z]"),
    ("p{Punct}", r"[!-/:-@\x5B-`\x7B-~]"),
    ("p{Graph}", "[!-~]"),
    ("p{Print}", "[ -~]"),
    ("p{Blank}", r"[ \t]"),
    ("p{Cntrl}", r"[\x00-\x1F\x7F]"),
    ("p{Space}", r"[ \t-\r]"),
];

fn translate(pattern: &str) -> Translation {
    // With `R`, a dot stops at a carriage return too, as Java's does.
    let mut translation = Translation { regex: "(?R)".to_owned(), possessive: false };
    let (mut rest, mut after_quantifier) = (pattern, false);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        if letter == '\\' {
            rest = translate_escape(rest, &mut translation.regex);
        } else {
            translation.possessive |= after_quantifier && letter == '+';
            translation.regex.push(letter);
        }
        after_quantifier = "*+?}".contains(letter);
    }
    translation
}

/// Translates what follows a backslash, and returns the rest.
fn translate_escape<'a>(escape: &'a str, regex: &mut String) -> &'a str {
    if let Some(quoted) = escape.strip_prefix('Q') {
        let (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
        regex.push_str(&regex::escape(literal));
        return rest;
    }
    if let Some((java, ours)) = ESCAPES.iter().find(|(java, _)| escape.starts_with(java)) {
        regex.push_str(ours);
        return &escape[java.len()..];
    }
    let length = match escape.chars().next() {
        Some('p' | 'P' | 'x') if escape[1..].starts_with('{') => escape.find('}').map_or(1, |end| end + 1),
        letter => letter.map_or(0, char::len_utf8),
    };
    if escape[..length].is_ascii() {
        regex.push('\\');
    }
    regex.push_str(&escape[..length]);
    &escape[length..]
}
