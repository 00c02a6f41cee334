//! Functions that match patterns: LIKE, SIMILAR TO and regular expressions.

use memchr::memmem::Finder;

use super::declare::Parameter::{Integer, Text};
use super::declare::{Call, Function, Site, function};
use super::java_regex::{JavaRegex, bad_pattern};
use super::operand::{map_booleans, with_operands};
use super::output::{check_length, map_parts, map_texts};
use super::prepared::{Prepared, check_pattern, literal_text};
use super::{Kernel, Operand};
use crate::{Expr, Result, TypeError, TypeKind};

pub(super) fn functions() -> Vec<Function> {
    let regular = |usage, parameters, summary, kind: TypeKind| {
        function(usage, parameters, summary).fallible().typed(move |call| {
            check_pattern(&call, 1, JavaRegex::new)?;
            Ok(call.with_type(kind.clone().nullable()))
        })
    };
    vec![
        function("LIKE(text, pattern[, escape])", &[Text], "A whole match: `%` is any characters and `_` is one.")
            .example("'50% off' LIKE '__!%%' ESCAPE '!'", "TRUE")
            .fallible()
            .typed(|call| type_wildcards(call, like))
            .prepared(|site| match_wildcards(site, like)),
        function("SIMILAR(text, pattern[, escape])", &[Text], "`LIKE` with groups, classes, choices and repetition.")
            .example("'tea cup' SIMILAR TO '(tea|milk)_[a-z]+'", "TRUE")
            .fallible()
            .typed(|call| type_wildcards(call, similar))
            .prepared(|site| match_wildcards(site, similar)),
        regular("REGEXP(text, regex)", &[Text], "Whether any part matches.", TypeKind::Boolean)
            .example(r"REGEXP('gate 12', '\d+')", "TRUE")
            .prepared(is_match),
        regular("REGEXP_EXTRACT(text, regex[, group])", &[Text, Text, Integer], EXTRACT, TypeKind::STRING)
            .example(r"REGEXP_EXTRACT('age=31', '(\w+)=(\d+)', 2)", "31")
            .prepared(extract),
        regular("REGEXP_REPLACE(text, regex, new)", &[Text], REPLACE, TypeKind::STRING)
            .example(r"REGEXP_REPLACE('a1b22', '\d+', '#')", "a#b#")
            .prepared(replace),
    ]
}

const EXTRACT: &str = "The first match, or a group of it; NULL if there is none.";
const REPLACE: &str = "With every match replaced by `new`, in which `$1` has no special meaning.";

enum Wildcards {
    Equal(String),
    Prefix(String),
    Suffix(String),
    Contains(Box<Finder<'static>>),
    General(regex::Regex),
}

type CompileWildcards = fn(&str, Option<char>) -> Result<Wildcards>;

impl Wildcards {
    fn general(pattern: &str, regex: &str) -> Result<Self> {
        regex::Regex::new(&format!("(?s)^(?:{regex})$")).map(Self::General).map_err(|error| bad_pattern(pattern, error))
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Equal(whole) => text == whole,
            Self::Prefix(prefix) => text.starts_with(prefix),
            Self::Suffix(suffix) => text.ends_with(suffix),
            Self::Contains(finder) => finder.find(text.as_bytes()).is_some(),
            Self::General(regex) => regex.is_match(text),
        }
    }
}

/// The characters of a pattern, each with whether it was escaped. Only `special` ones may be.
fn unescape(pattern: &str, escape: Option<char>, special: &str) -> Result<Vec<(char, bool)>> {
    let (mut letters, mut read) = (pattern.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        read.push(if Some(letter) == escape {
            let escaped = letters.next().filter(|next| *next == letter || special.contains(*next));
            let reason = || format!("`{letter}` must be followed by itself or by one of `{special}`");
            (escaped.ok_or_else(|| bad_pattern(pattern, reason()))?, true)
        } else {
            (letter, false)
        });
    }
    Ok(read)
}

fn push_literal(regex: &mut String, letter: char) {
    regex.push_str(&regex::escape(letter.encode_utf8(&mut [0; 4])));
}

fn like(pattern: &str, escape: Option<char>) -> Result<Wildcards> {
    const ANY: (char, bool) = ('%', false);
    const ONE: (char, bool) = ('_', false);
    let letters = unescape(pattern, escape, "%_")?;
    let after_any = letters.strip_prefix(&[ANY]);
    let rest = after_any.unwrap_or(&letters);
    let before_any = rest.strip_suffix(&[ANY]);
    let core = before_any.unwrap_or(rest);
    if !core.contains(&ANY) && !core.contains(&ONE) {
        let core: String = core.iter().map(|(letter, _)| letter).collect();
        return Ok(match (after_any, before_any) {
            (None, None) => Wildcards::Equal(core),
            (None, Some(_)) => Wildcards::Prefix(core),
            (Some(_), None) => Wildcards::Suffix(core),
            (Some(_), Some(_)) => Wildcards::Contains(Box::new(Finder::new(&core).into_owned())),
        });
    }
    let mut regex = String::new();
    for letter in letters {
        match letter {
            ANY => regex.push_str(".*"),
            ONE => regex.push('.'),
            (letter, _) => push_literal(&mut regex, letter),
        }
    }
    Wildcards::general(pattern, &regex)
}

fn similar(pattern: &str, escape: Option<char>) -> Result<Wildcards> {
    let (mut regex, mut classes) = (String::new(), 0_usize);
    for (letter, escaped) in unescape(pattern, escape, "[]()|^-+*_%?{}")? {
        match letter {
            _ if escaped => push_literal(&mut regex, letter),
            '%' if classes == 0 => regex.push_str(".*"),
            '_' if classes == 0 => regex.push('.'),
            '\\' | '$' | '.' => push_literal(&mut regex, letter),
            _ => {
                classes = (classes + usize::from(letter == '[')).saturating_sub(usize::from(letter == ']'));
                regex.push(letter);
            }
        }
    }
    for class in ["ALPHA", "UPPER", "LOWER", "DIGIT", "SPACE", "ALNUM"] {
        regex = regex.replace(&format!("[:{class}:]"), &format!("[:{}:]", class.to_lowercase()));
    }
    Wildcards::general(pattern, &regex.replace("[:WHITESPACE:]", "[:space:]"))
}

fn escape_of(arguments: &[Expr]) -> Option<char> {
    arguments.get(2).and_then(literal_text)?.parse().ok()
}

fn type_wildcards(call: Call, compile: CompileWildcards) -> Result<Expr, TypeError> {
    let escape = escape_of(&call.arguments);
    if call.arguments.len() == 3 && escape.is_none() {
        return Err(TypeError::new("ESCAPE takes one character, written as a literal").advise("write ESCAPE '!'"));
    }
    check_pattern(&call, 1, |pattern| compile(pattern, escape))?;
    Ok(call.returning(TypeKind::Boolean))
}

fn match_wildcards(site: &Site, compile: CompileWildcards) -> Result<Box<dyn Kernel>> {
    let escape = escape_of(site.arguments);
    let mut prepared = Prepared::new(site, 1, move |pattern| compile(pattern, escape));
    with_operands(move |operands, rows| {
        let (texts, patterns) = (operands[0].texts(), operands[1].texts());
        map_booleans(operands, rows, |row| Ok(prepared.require(patterns.at(row))?.matches(texts.at(row))))
    })
}

fn is_match(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (texts, patterns) = (operands[0].texts(), operands[1].texts());
        map_booleans(operands, rows, |row| {
            let Ok(regex) = prepared.get(patterns.at(row)) else { return Ok(false) };
            regex.is_match(texts.at(row))
        })
    })
}

fn extract(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (patterns, groups) = (operands[1].texts(), operands.get(2).map(Operand::integers));
        map_parts(operands, rows, |row, text| {
            let group = usize::try_from(groups.map_or(0, |groups| groups.at(row)));
            let (Ok(regex), Ok(group)) = (prepared.get(patterns.at(row)), group) else { return Ok(None) };
            Ok(regex.group(text, group)?.map(|range| &text[range]))
        })
    })
}

fn replace(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (texts, patterns, news) = (operands[0].texts(), operands[1].texts(), operands[2].texts());
        map_texts(operands, rows, |row, out| {
            let Ok(regex) = prepared.get(patterns.at(row)) else { return Ok(false) };
            let (text, new, mut copied, mut from) = (texts.at(row), news.at(row), 0, 0);
            while let Some(found) = regex.find(text, from)? {
                check_length("REGEXP_REPLACE", out.len() + new.len())?;
                out.extend([&text[copied..found.start], new]);
                copied = found.end;
                // As in Java, an empty match may follow another match, but not itself.
                let next = text[copied..].chars().next().map_or(1, char::len_utf8);
                from = copied + if found.is_empty() { next } else { 0 };
            }
            out.push_str(&text[copied..]);
            Ok(true)
        })
    })
}
