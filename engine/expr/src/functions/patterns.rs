//! Functions that match patterns: LIKE and SIMILAR TO.

use memchr::memmem::Finder;

use super::Kernel;
use super::declare::Parameter::Text;
use super::declare::{Call, Function, Site, function};
use super::java_regex::bad_pattern;
use super::operand::{map_booleans, with_operands};
use super::prepared::{Prepared, check_pattern, literal_text};
use crate::{Expr, Result, TypeError, TypeKind};

pub(super) fn functions() -> Vec<Function> {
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
    ]
}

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
