//! Regular expressions in Java's syntax.
//!
//! Most run in linear time and allocate nothing. Those that need backtracking (look-around,
//! back-references, possessive quantifiers) get a limited number of steps.

use std::fmt::Display;
use std::ops::Range;

use super::regex_shortcut::Shortcut;
use crate::{Fault, Result};

pub(super) const MAX_BACKTRACKS: usize = 10_000_000;

pub(super) struct JavaRegex {
    engine: Engine,
    /// For text that ends a line, if the pattern has a `$`, which also matches before that line's end.
    for_lines: Option<Engine>,
    shortcut: Option<Shortcut>,
}

/// A match, and one of its groups if that took part.
type Found = (Range<usize>, Option<Range<usize>>);

enum Engine {
    Linear(regex::Regex, regex::CaptureLocations),
    Backtracking(Box<fancy_regex::Regex>),
}

pub(super) fn bad_pattern(pattern: &str, reason: impl Display) -> Fault {
    let reason = reason.to_string();
    let reason = reason.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Fault::input(format!("bad pattern '{pattern}': {reason}"))
}

fn ends_line(text: &str) -> bool {
    matches!(text.as_bytes().last(), Some(b'\n' | b'\r'))
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let (plain, for_lines) = (translate(pattern, "$"), translate(pattern, r"(?:$|(?=(?:\r\n|\n|\r)\z))"));
        let differs = for_lines.regex != plain.regex;
        let engine = Engine::new(pattern, plain)?;
        Ok(Self { engine, for_lines: differs.then(|| Engine::new(pattern, for_lines).ok()).flatten(), shortcut: None })
    }

    /// One that is slower to make, and quicker at [`JavaRegex::first`].
    pub fn for_extraction(pattern: &str) -> Result<Self> {
        let class = |written: &str| {
            let engine = Engine::new(written, translate(written, "$")).ok()?;
            let has = |byte: usize| engine.is_match(char::from(byte as u8).encode_utf8(&mut [0; 4])) == Ok(true);
            Some(std::array::from_fn(has))
        };
        let regex = Self::new(pattern)?;
        let is_linear = matches!(regex.engine, Engine::Linear(..));
        Ok(Self { shortcut: is_linear.then(|| Shortcut::new(pattern, &class)).flatten(), ..regex })
    }

    fn engine_for(&mut self, text: &str) -> &mut Engine {
        self.for_lines.as_mut().filter(|_| ends_line(text)).unwrap_or(&mut self.engine)
    }

    /// The number of groups, of which the first is the whole match.
    pub fn groups(&self) -> usize {
        match &self.engine {
            Engine::Linear(regex, _) => regex.captures_len(),
            Engine::Backtracking(regex) => regex.captures_len(),
        }
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool> {
        self.engine_for(text).is_match(text)
    }

    /// A group of the first match.
    #[inline]
    pub fn first(&mut self, text: &str, group: usize) -> Result<Option<Range<usize>>> {
        if let (Some(shortcut), Engine::Linear(regex, _)) = (&self.shortcut, &self.engine)
            && text.is_ascii()
            && !ends_line(text)
            && let Ok(found) = shortcut.first(text.as_bytes(), group, || Some(regex.find(text)?.start()))
        {
            return Ok(found);
        }
        Ok(self.engine_for(text).search(text, 0, group)?.and_then(|(_, group)| group))
    }

    /// Calls `each` with every match and its group.
    pub fn for_matches(
        &mut self,
        text: &str,
        group: usize,
        mut each: impl FnMut(Range<usize>, Option<Range<usize>>) -> Result<()>,
    ) -> Result<()> {
        let (engine, mut from) = (self.engine_for(text), 0);
        while let Some((found, part)) = engine.search(text, from, group)? {
            // As in Java, an empty match may follow another match, but not itself.
            from = if found.is_empty() { after_character(text, found.end) } else { found.end };
            each(found, part)?;
        }
        Ok(())
    }

    /// What comes before the first match and, if there is one, after it. An empty match at the start is none.
    pub fn split_once<'a>(&mut self, text: &'a str) -> Result<(&'a str, Option<&'a str>)> {
        let engine = self.engine_for(text);
        let found = match engine.search(text, 0, 0)? {
            Some((found, _)) if found.end == 0 => engine.search(text, after_character(text, 0), 0)?,
            found => found,
        };
        Ok(found.map_or((text, None), |(found, _)| (&text[..found.start], Some(&text[found.end..]))))
    }
}

fn after_character(text: &str, at: usize) -> usize {
    at + text[at..].chars().next().map_or(1, char::len_utf8)
}

impl Engine {
    fn new(pattern: &str, Translation { regex, possessive }: Translation) -> Result<Self> {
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

    fn is_match(&self, text: &str) -> Result<bool> {
        match self {
            Self::Linear(regex, _) => Ok(regex.is_match(text)),
            Self::Backtracking(regex) => regex.is_match(text).map_err(gave_up),
        }
    }

    /// The first match that starts at or after byte `from`.
    fn search(&mut self, text: &str, from: usize, group: usize) -> Result<Option<Found>> {
        let whole = |found: Range<usize>| (found.clone(), Some(found));
        Ok(match self {
            _ if from > text.len() => None,
            Self::Linear(regex, _) if group == 0 => regex.find_at(text, from).map(|found| whole(found.range())),
            Self::Linear(regex, groups) => {
                let found = regex.captures_read_at(groups, text, from);
                found.map(|found| (found.range(), groups.get(group).map(|(start, end)| start..end)))
            }
            Self::Backtracking(regex) if group == 0 => {
                regex.find_from_pos(text, from).map_err(gave_up)?.map(|found| whole(found.range()))
            }
            Self::Backtracking(regex) if group >= regex.captures_len() => None,
            Self::Backtracking(regex) => {
                let groups = regex.captures_from_pos(text, from).map_err(gave_up)?;
                groups.and_then(|all| Some((all.get(0)?.range(), all.get(group).map(|part| part.range()))))
            }
        })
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

/// `end` is what a `$` becomes.
fn translate(pattern: &str, end: &str) -> Translation {
    // With `R`, a dot stops at a carriage return too, as Java's does.
    let mut translation = Translation { regex: "(?R)".to_owned(), possessive: false };
    let (mut rest, mut after_quantifier, mut classes) = (pattern, false, 0_usize);
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        if letter == '\\' {
            rest = translate_escape(rest, &mut translation.regex);
        } else if letter == '$' && classes == 0 {
            translation.regex.push_str(end);
        } else {
            classes = (classes + usize::from(letter == '[')).saturating_sub(usize::from(letter == ']'));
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
