//! Steps over JSON on one line, checking its syntax. Each function gives the position after what
//! it stepped over, or `None` if that is malformed or unusually deep.

use crate::format::scan::{find_stop, leading_digits, load, peek};

/// Deeper values are left to a parser that does not recurse.
const MAX_DEPTH: usize = 32;

#[inline(always)]
pub fn spaces(bytes: &[u8], mut at: usize) -> usize {
    while matches!(peek(bytes, at), b' ' | b'\t' | b'\r') {
        at += 1;
    }
    at
}

/// Steps over `mark` and the spaces before it.
#[inline(always)]
pub fn mark(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    let at = spaces(bytes, at);
    (peek(bytes, at) == mark).then_some(at + 1)
}

#[inline(always)]
pub fn value(bytes: &[u8], at: usize) -> Option<usize> {
    if peek(bytes, at) == b'"' { string(bytes, at) } else { nested_value(bytes, at, 0) }
}

fn nested_value(bytes: &[u8], at: usize, depth: usize) -> Option<usize> {
    let word = |word: &[u8]| bytes[at..].starts_with(word).then_some(at + word.len());
    match peek(bytes, at) {
        b'"' => string(bytes, at),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        b'[' if depth < MAX_DEPTH => items(bytes, at, b']', |at| nested_value(bytes, at, depth + 1)),
        b'{' if depth < MAX_DEPTH => items(bytes, at, b'}', |at| {
            let colon = mark(bytes, string(bytes, at)?, b':')?;
            nested_value(bytes, spaces(bytes, colon), depth + 1)
        }),
        _ => number(bytes, at),
    }
}

/// Has `item` step over each item of the array or object that opens at `at`.
#[inline]
pub fn items(bytes: &[u8], at: usize, close: u8, mut item: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    let mut at = at + 1;
    if let Some(end) = mark(bytes, at, close) {
        return Some(end);
    }
    loop {
        let end = item(spaces(bytes, at))?;
        match mark(bytes, end, b',') {
            Some(next) => at = next,
            None => return mark(bytes, end, close),
        }
    }
}

#[inline(always)]
pub fn string(bytes: &[u8], at: usize) -> Option<usize> {
    let mut at = (peek(bytes, at) == b'"').then_some(at + 1)?;
    loop {
        at = find_stop(bytes, at, b'"', b'\\');
        match peek(bytes, at) {
            b'"' => return Some(at + 1),
            b'\\' => at = escape(bytes, at + 1)?,
            _ => return None,
        }
    }
}

fn escape(bytes: &[u8], at: usize) -> Option<usize> {
    match peek(bytes, at) {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 1),
        b'u' => load::<4>(bytes, at + 1).iter().all(u8::is_ascii_hexdigit).then_some(at + 5),
        _ => None,
    }
}

#[inline]
fn number(bytes: &[u8], at: usize) -> Option<usize> {
    let start = at + usize::from(peek(bytes, at) == b'-');
    let mut end = if peek(bytes, start) == b'0' { start + 1 } else { digits(bytes, start)? };
    if peek(bytes, end) == b'.' {
        end = digits(bytes, end + 1)?;
    }
    if matches!(peek(bytes, end), b'e' | b'E') {
        end = digits(bytes, end + 1 + usize::from(matches!(peek(bytes, end + 1), b'+' | b'-')))?;
    }
    Some(end)
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Option<usize> {
    let mut end = start;
    loop {
        let (_, count) = leading_digits(load(bytes, end));
        end += count;
        if count < 8 {
            return (end > start).then_some(end);
        }
    }
}
