//! Functions that measure strings or write new ones. Lengths count characters.

use arrow::array::ArrayRef;
use arrow::datatypes::Int32Type;
use memchr::memmem;

use super::declare::Parameter::{Integer, Text};
use super::declare::{Call, Function, function};
use super::operand::{for_rows, map_numbers};
use super::output::{Written, check_length, map_texts};
use super::prepared::literal_text;
use super::substrings::{count, split_at};
use super::{Kernel, Operand};
use crate::{Expr, ExprKind, Result, TypeError, TypeKind};

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("CHAR_LENGTH(text)", &[Text], "The number of characters.")
            .alias(&["CHARACTER_LENGTH"])
            .example("CHAR_LENGTH('héllo')", "5")
            .returns(TypeKind::Int)
            .kernel(|operands, rows| measure(operands, rows, |text| characters(text) as i32)),
        function("ASCII(text)", &[Text], "The first byte as a signed number, or 0 if there is none.")
            .example("ASCII('abc')", "97")
            .returns(TypeKind::Int)
            .kernel(|operands, rows| {
                measure(operands, rows, |text| text.bytes().next().map_or(0, |b| (b as i8).into()))
            }),
        function("CHR(code)", &[Integer], "The character with this code modulo 256; empty for a negative code.")
            .example("CHR(97)", "a")
            .kernel(character),
        function("UPPER(text)", &[Text], "In upper case.")
            .example("UPPER('straße')", "STRASSE")
            .kernel(|operands, rows| recase(operands, rows, b'a', upper)),
        function("LOWER(text)", &[Text], "In lower case.")
            .example("LOWER('ÉTÉ')", "été")
            .kernel(|operands, rows| recase(operands, rows, b'A', lower)),
        function("INITCAP(text)", &[Text], "Each run of ASCII letters and digits with only its first in upper case.")
            .example("INITCAP('tea CUP')", "Tea Cup")
            .kernel(|operands, rows| rewrite(operands, rows, capitalise)),
        function("REVERSE(text)", &[Text], "The characters in reverse order.")
            .example("REVERSE('abc')", "cba")
            .kernel(|operands, rows| rewrite(operands, rows, |text, out| out.extend(text.chars().rev()))),
        function("CONCAT(text[, ...])", &[Text], "The strings joined. Also written `a || b`.")
            .example("CONCAT('a', '-', 'b')", "a-b")
            .kernel(concat),
        function("CONCAT_WS(separator, text[, ...])", &[Text], "The strings that are not NULL, joined by a separator.")
            .example("CONCAT_WS('-', 'a', NULL, 'b')", "a-b")
            .typed(null_with_first)
            .kernel(concat_separated),
        function("REPEAT(text, times)", &[Text, Integer], "The string several times over.")
            .example("REPEAT('ab', 3)", "ababab")
            .fallible()
            .kernel(repeat),
        function("REPLACE(text, old, new)", &[Text], "With every `old` replaced by `new`.")
            .example("REPLACE('a.b.c', '.', '/')", "a/b/c")
            .fallible()
            .kernel(replace),
        function("TRANSLATE(text, old, new)", &[Text], TRANSLATE)
            .alias(&["TRANSLATE3"])
            .example("TRANSLATE('a-b.c', '-.', '_')", "a_bc")
            .typed(null_with_first)
            .kernel(translate),
        function("OVERLAY(text, new, from[, length])", &[Text, Text, Integer], OVERLAY)
            .example("OVERLAY('abcdef' PLACING 'X' FROM 2 FOR 3)", "aXef")
            .kernel(overlay),
        function("LPAD(text, length, fill)", &[Text, Integer, Text], "Filled on the left, or cut, to a length.")
            .example("LPAD('7', 3, '0')", "007")
            .returns_nullable(TypeKind::STRING)
            .fallible()
            .kernel(|operands, rows| pad(operands, rows, Side::Left)),
        function("RPAD(text, length, fill)", &[Text, Integer, Text], "Filled on the right, or cut, to a length.")
            .example("RPAD('a', 4, 'xy')", "axyx")
            .returns_nullable(TypeKind::STRING)
            .fallible()
            .kernel(|operands, rows| pad(operands, rows, Side::Right)),
    ]
}

const TRANSLATE: &str =
    "With each character of `old` replaced by its match in `new`, or removed. NULL for these is empty.";
const OVERLAY: &str = "With `length` characters replaced by `new`; by default, as many as `new` has.";

fn null_with_first(call: Call) -> Result<Expr, TypeError> {
    let nullable = call.arguments[0].ty.nullable;
    Ok(call.with_type(TypeKind::STRING.nullable().with_nullable(nullable)))
}

fn measure(operands: &[Operand], rows: usize, measure: impl Fn(&str) -> i32) -> Result<ArrayRef> {
    let texts = operands[0].texts();
    map_numbers::<Int32Type>(operands, rows, |row| Ok(Some(measure(texts.at(row)))))
}

fn rewrite(operands: &[Operand], rows: usize, write: impl Fn(&str, &mut String)) -> Result<ArrayRef> {
    let texts = operands[0].texts();
    map_texts(operands, rows, |row, out| {
        write(texts.at(row), out);
        Ok(true)
    })
}

#[inline]
fn characters(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// One kernel, and its operands, for `CHAR_LENGTH(REPLACE(text, 'old', 'new'))`. That is how SQL
/// counts occurrences, and it needs no new string.
pub(crate) fn fused(expr: &Expr) -> Option<(Box<dyn Kernel>, Vec<&Expr>)> {
    let ExprKind::Call { function: outer, arguments } = &expr.kind else { return None };
    let ExprKind::Call { function: inner, arguments } = &arguments.first()?.kind else { return None };
    let ("CHAR_LENGTH", "REPLACE", [text, old, new]) = (outer.as_str(), inner.as_str(), &arguments[..]) else {
        return None;
    };
    let (old, new) = (literal_text(old).filter(|old| !old.is_empty())?, literal_text(new)?);
    // A longer replacement may pass the limit on strings, which is for REPLACE to report.
    let lost = characters(old).checked_sub(characters(new))?;
    let finder = memmem::Finder::new(old).into_owned();
    let kernel = move |operands: &[Operand], rows: usize| {
        measure(operands, rows, |text| {
            let found = match finder.needle() {
                [byte] => memchr::memchr_iter(*byte, text.as_bytes()).count(),
                _ => finder.find_iter(text.as_bytes()).count(),
            };
            (characters(text) - found * lost) as i32
        })
    };
    Some((Box::new(kernel), vec![text]))
}

/// Changes the case of letters. Those of ASCII that change start at `first`.
fn recase(operands: &[Operand], rows: usize, first: u8, write: fn(&str, &mut String)) -> Result<ArrayRef> {
    let (texts, mut written, mut text) = (operands[0].texts(), Written::new(rows), String::new());
    let nulls = for_rows(operands, rows, |row, valid| {
        if !valid {
            written.repeat_last();
        } else if !written.push_recased(texts.view(row), first) {
            text.clear();
            write(texts.at(row), &mut text);
            written.push(&text)?;
        }
        Ok(valid)
    })?;
    Ok(written.finish(nulls))
}

fn translate(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, mut table) = (operands[0].texts(), Vec::new());
    let mut tabled = None;
    map_texts(&operands[..1], rows, |row, out| {
        let [old, new] =
            [1, 2].map(|at| operands[at].texts()).map(|all| if all.is_valid(row) { all.at(row) } else { "" });
        if tabled.replace((old, new)) != Some((old, new)) {
            table.clear();
            table.extend(old.chars().zip(new.chars().map(Some).chain(std::iter::repeat(None))));
            table.sort_by_key(|(old, _)| *old);
            table.dedup_by_key(|(old, _)| *old);
        }
        let replaced =
            |letter| table.binary_search_by_key(&letter, |(old, _)| *old).map_or(Some(letter), |at| table[at].1);
        out.extend(texts.at(row).chars().filter_map(replaced));
        Ok(true)
    })
}

fn upper(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        out.extend(text.chars().flat_map(char::to_uppercase));
    }
}

fn lower(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else if text.contains('Σ') {
        // Sigma is the one letter whose lower case depends on its neighbours.
        out.push_str(&text.to_lowercase());
    } else {
        out.extend(text.chars().flat_map(char::to_lowercase));
    }
}

fn capitalise(text: &str, out: &mut String) {
    let mut in_word = false;
    for letter in text.chars() {
        out.push(if in_word { letter.to_ascii_lowercase() } else { letter.to_ascii_uppercase() });
        in_word = letter.is_ascii_alphanumeric();
    }
}

fn character(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let codes = operands[0].integers();
    map_texts(operands, rows, |row, out| {
        out.extend((codes.at(row) >= 0).then(|| char::from(codes.at(row) as u8)));
        Ok(true)
    })
}

fn concat(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let parts: Vec<_> = operands.iter().map(Operand::texts).collect();
    map_texts(operands, rows, |row, out| {
        out.extend(parts.iter().map(|part| part.at(row)));
        Ok(true)
    })
}

fn concat_separated(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let separators = operands[0].texts();
    let parts: Vec<_> = operands[1..].iter().map(Operand::texts).collect();
    map_texts(&operands[..1], rows, |row, out| {
        let mut separator = "";
        for part in parts.iter().filter(|part| part.is_valid(row)) {
            out.extend([separator, part.at(row)]);
            separator = separators.at(row);
        }
        Ok(true)
    })
}

fn repeat(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, times) = (operands[0].texts(), operands[1].integers());
    map_texts(operands, rows, |row, out| {
        let text = texts.at(row);
        let times = if text.is_empty() { 0 } else { count(times.at(row)) };
        check_length("REPEAT", text.len().saturating_mul(times))?;
        out.extend(std::iter::repeat_n(text, times));
        Ok(true)
    })
}

fn replace(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, olds, news) = (operands[0].texts(), operands[1].texts(), operands[2].texts());
    let constant = operands[1].constant.then(|| memmem::Finder::new(olds.at(0)));
    map_texts(operands, rows, |row, out| {
        let (text, old, new) = (texts.at(row), olds.at(row), news.at(row));
        let finder = constant.as_ref().map_or_else(|| memmem::Finder::new(old), memmem::Finder::as_ref);
        let mut copied = 0;
        // An empty `old` is found between all bytes, of which only those between characters count.
        for start in finder.find_iter(text.as_bytes()).filter(|start| text.is_char_boundary(*start)) {
            check_length("REPLACE", out.len() + new.len())?;
            out.extend([&text[copied..start], new]);
            copied = start + old.len();
        }
        out.push_str(&text[copied..]);
        Ok(true)
    })
}

fn overlay(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, news, starts) = (operands[0].texts(), operands[1].texts(), operands[2].integers());
    let lengths = operands.get(3).map(Operand::integers);
    map_texts(operands, rows, |row, out| {
        let (text, new, start) = (texts.at(row), news.at(row), count(starts.at(row)));
        let length = lengths.map_or_else(|| new.chars().count(), |lengths| count(lengths.at(row)));
        let (before, rest) = split_at(text, start.saturating_sub(1));
        if start == 0 || rest.is_empty() {
            out.push_str(text);
        } else {
            // Flink drops the rest of the string when nothing is to be replaced.
            out.extend([before, new, if length == 0 { "" } else { split_at(rest, length).1 }]);
        }
        Ok(true)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

fn pad(operands: &[Operand], rows: usize, side: Side) -> Result<ArrayRef> {
    let (texts, lengths, fills) = (operands[0].texts(), operands[1].integers(), operands[2].texts());
    map_texts(operands, rows, |row, out| {
        let (length, fill) = (lengths.at(row), fills.at(row));
        if length < 0 || fill.is_empty() {
            return Ok(false);
        }
        let (kept, _) = split_at(texts.at(row), count(length));
        let missing = count(length) - kept.chars().count();
        check_length(if side == Side::Left { "LPAD" } else { "RPAD" }, missing)?;
        let (before, after) = if side == Side::Left { ("", kept) } else { (kept, "") };
        out.push_str(before);
        out.extend(fill.chars().cycle().take(missing));
        out.push_str(after);
        Ok(true)
    })
}
