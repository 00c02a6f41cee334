//! Functions of regular expressions. A bad one that comes with a row gives NULL, or FALSE for REGEXP.

use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Int32Type;

use super::declare::Parameter::{Integer, Text};
use super::declare::{Function, Site, function};
use super::java_regex::JavaRegex;
use super::lists::check_items;
use super::operand::{for_rows, map_booleans, map_numbers, with_operands};
use super::output::{Parts, check_length, map_parts, map_texts};
use super::prepared::{Prepared, check_pattern};
use super::{Kernel, Operand};
use crate::{Result, TypeKind, arrays};

pub(super) fn functions() -> Vec<Function> {
    let regular = |usage, parameters, summary, kind: TypeKind| {
        function(usage, parameters, summary).fallible().typed(move |call| {
            check_pattern(&call, 1, JavaRegex::new)?;
            Ok(call.with_type(kind.clone().nullable()))
        })
    };
    let texts = TypeKind::Array(Box::new(TypeKind::STRING.nullable()));
    vec![
        regular("REGEXP(text, regex)", &[Text], "Whether any part matches.", TypeKind::Boolean)
            .example(r"REGEXP('gate 12', '\d+')", "TRUE")
            .prepared(is_match),
        regular("REGEXP_EXTRACT(text, regex[, group])", &[Text, Text, Integer], EXTRACT, TypeKind::STRING)
            .example(r"REGEXP_EXTRACT('age=31', '(\w+)=(\d+)', 2)", "31")
            .prepared(extract),
        regular("REGEXP_SUBSTR(text, regex)", &[Text], "The first match, or NULL.", TypeKind::STRING)
            .example(r"REGEXP_SUBSTR('a1b22', '\d{2}')", "22")
            .prepared(extract),
        regular("REGEXP_EXTRACT_ALL(text, regex[, group])", &[Text, Text, Integer], EXTRACT_ALL, texts)
            .example(r"REGEXP_EXTRACT_ALL('a1b22', '[a-z](\d+)')", "[1, 22]")
            .prepared(extract_all),
        regular("REGEXP_COUNT(text, regex)", &[Text], "The number of matches.", TypeKind::Int)
            .example(r"REGEXP_COUNT('a1b22', '\d+')", "2")
            .prepared(|site| measure(site, count)),
        regular("REGEXP_INSTR(text, regex)", &[Text], "Where the first match starts in UTF-16, or 0.", TypeKind::Int)
            .example(r"REGEXP_INSTR('a1b22', '\d{2}')", "4")
            .prepared(|site| measure(site, position)),
        regular("REGEXP_REPLACE(text, regex, new)", &[Text], REPLACE, TypeKind::STRING)
            .example(r"REGEXP_REPLACE('a1b22', '\d+', '#')", "a#b#")
            .prepared(replace),
    ]
}

const EXTRACT: &str = "The first match, or a group of it; NULL if there is none.";
const EXTRACT_ALL: &str = "A group of every match: the first by default, and the whole match for 0.";
const REPLACE: &str = "With every match replaced by `new`, in which `$1` has no special meaning.";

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
    // Preparing the shortcut costs more than it saves on a pattern that few rows share.
    let is_constant = site.arguments[1].as_literal().is_some();
    let mut prepared = Prepared::new(site, 1, if is_constant { JavaRegex::for_extraction } else { JavaRegex::new });
    with_operands(move |operands, rows| {
        let (patterns, groups) = (operands[1].texts(), operands.get(2).map(Operand::integers));
        map_parts(operands, rows, |row, text| {
            let group = usize::try_from(groups.map_or(0, |groups| groups.at(row)));
            let (Ok(regex), Ok(group)) = (prepared.get(patterns.at(row)), group) else { return Ok(None) };
            Ok(regex.first(text, group)?.map(|range| &text[range]))
        })
    })
}

fn extract_all(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (texts, patterns, groups) =
            (operands[0].texts(), operands[1].texts(), operands.get(2).map(Operand::integers));
        let (mut parts, mut took_part, mut offsets) = (Parts::new(texts, rows), Vec::new(), vec![0]);
        let nulls = for_rows(operands, rows, |row, valid| {
            let group = usize::try_from(groups.map_or(1, |groups| groups.at(row))).unwrap_or(usize::MAX);
            let regex =
                valid.then(|| prepared.get(patterns.at(row)).ok()).flatten().filter(|regex| group < regex.groups());
            let (text, valid) = (texts.at(row), regex.is_some());
            if let Some(regex) = regex {
                regex.for_matches(text, group, |_, part| {
                    took_part.push(part.is_some());
                    check_items(took_part.len())?;
                    parts.push(row, part.map_or("", |part| &text[part]))
                })?;
            }
            offsets.push(parts.count() as i32);
            Ok(valid)
        })?;
        let items = parts.finish(took_part.contains(&false).then(|| NullBuffer::from(took_part)));
        Ok(arrays::list(OffsetBuffer::new(offsets.into()), items, nulls))
    })
}

fn measure(site: &Site, measure: fn(&mut JavaRegex, &str) -> Result<usize>) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (texts, patterns) = (operands[0].texts(), operands[1].texts());
        map_numbers::<Int32Type>(operands, rows, |row| {
            let Ok(regex) = prepared.get(patterns.at(row)) else { return Ok(None) };
            Ok(Some(measure(regex, texts.at(row))? as i32))
        })
    })
}

fn count(regex: &mut JavaRegex, text: &str) -> Result<usize> {
    let mut count = 0;
    regex.for_matches(text, 0, |_, _| {
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

fn position(regex: &mut JavaRegex, text: &str) -> Result<usize> {
    Ok(regex.first(text, 0)?.map_or(0, |found| text[..found.start].encode_utf16().count() + 1))
}

fn replace(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = Prepared::new(site, 1, JavaRegex::new);
    with_operands(move |operands, rows| {
        let (texts, patterns, news) = (operands[0].texts(), operands[1].texts(), operands[2].texts());
        map_texts(operands, rows, |row, out| {
            let Ok(regex) = prepared.get(patterns.at(row)) else { return Ok(false) };
            let (text, new, mut copied) = (texts.at(row), news.at(row), 0);
            regex.for_matches(text, 0, |found, _| {
                check_length("REGEXP_REPLACE", out.len() + new.len())?;
                out.extend([&text[copied..found.start], new]);
                copied = found.end;
                Ok(())
            })?;
            out.push_str(&text[copied..]);
            Ok(true)
        })
    })
}
