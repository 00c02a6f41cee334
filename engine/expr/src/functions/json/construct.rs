//! Functions that write JSON text.
//!
//! The values of JSON_OBJECT and JSON_ARRAY are made JSON when the call is typed, so their kernels only join texts.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::document::{Document, Kind, write_key, write_list};
use super::text::{short_escape, unescape, write_number, write_string};
use super::{check_word, word};
use crate::functions::declare::Parameter::{Any, Text};
use crate::functions::declare::{Call, Function, Site, function};
use crate::functions::operand::with_operands;
use crate::functions::output::{check_length, map_texts};
use crate::functions::{Kernel, Operand, bind};
use crate::{Expr, ExprKind, Fault, Result, Type, TypeError, TypeKind, Zone, build, text};

pub fn functions() -> Vec<Function> {
    vec![
        function("JSON_STRING(value)", &[Any], "Any value as JSON. A row or a map is an object, and bytes are Base64.")
            .example("JSON_STRING(MAP['a', ARRAY[1, 2]])", r#"{"a":[1,2]}"#)
            .typed(|call| check_keys(&call.arguments[0].ty.kind).map(|()| call.returning(TypeKind::STRING)))
            .prepared(stringify),
        function("JSON_OBJECT([entry, ...])", &[Any], "An object, with its keys in order.")
            .example("JSON_OBJECT('b' VALUE 1, 'a' VALUE JSON_ARRAY('x'))", r#"{"a":["x"],"b":1}"#)
            .typed(|call| type_joined(call, 2))
            .fallible()
            .prepared(object),
        function("JSON_ARRAY([value, ...])", &[Any], "An array. It leaves out NULLs, unless `NULL ON NULL` follows.")
            .example("JSON_ARRAY(1, NULL, 'a')", r#"[1,"a"]"#)
            .typed(|call| type_joined(call, 1))
            .fallible()
            .prepared(array),
        function(
            "JSON(text)",
            &[Text],
            "Marks text as JSON, so that the two above do not quote it. Bad JSON fails the job.",
        )
        .example("JSON_ARRAY(JSON('[1, 2]'), '[3]')", r#"[[1,2],"[3]"]"#)
        .returns_nullable(TypeKind::STRING)
        .fallible()
        .kernel(tidy),
        function("JSON_QUOTE(text)", &[Text], "As a JSON string, with all but ASCII escaped.")
            .example("JSON_QUOTE('thé')", r#""th\u00e9""#)
            .kernel(quote),
        function("JSON_UNQUOTE(text)", &[Text], "What a JSON string holds. Any other text stays as it is.")
            .example(r#"JSON_UNQUOTE('"th\u00e9"')"#, "thé")
            .kernel(unquote),
    ]
}

fn check_keys(kind: &TypeKind) -> Result<(), TypeError> {
    if let TypeKind::Map(key, _) | TypeKind::Multiset(key) = kind
        && !key.kind.is_text()
    {
        return Err(TypeError::new(format!("{kind} cannot be written as JSON, whose keys are strings"))
            .advise("convert the keys with CAST(value AS MAP<STRING, type>)"));
    }
    kind.element()
        .iter()
        .chain(kind.fields().iter().map(|field| &field.ty))
        .try_for_each(|inner| check_keys(&inner.kind))
}

/// The first argument is a word for NULLs. The rest come in sets of `width`, each ending in a value.
fn type_joined(call: Call, width: usize) -> Result<Expr, TypeError> {
    check_word(&call, 0, &["NULL", "ABSENT"])?;
    let fit = |(at, argument): (usize, Expr)| match &argument.kind {
        _ if at == 0 || (at % width != 0 && argument.ty.kind.is_text()) => Ok(argument),
        _ if at % width != 0 => {
            Err(TypeError::new(format!("a key of JSON_OBJECT must be a string, but is {}", argument.ty.kind))
                .advise("convert it with CAST(key AS STRING)"))
        }
        ExprKind::Call { function, .. } if ["JSON", "JSON_OBJECT", "JSON_ARRAY"].contains(&function.as_str()) => {
            Ok(argument)
        }
        _ if argument.ty.kind == TypeKind::Null => build::cast(argument, TypeKind::STRING),
        _ => bind("JSON_STRING", vec![argument]),
    };
    let arguments = call.arguments.into_iter().enumerate().map(fit).collect::<Result<_, _>>()?;
    Ok(Call { name: call.name, arguments }.with_type(TypeKind::STRING.not_null()))
}

/// The JSON of a value, or `None` for a NULL that is left out.
fn member(operand: &Operand, row: usize, keeps_nulls: bool) -> Option<&str> {
    let texts = operand.texts();
    if texts.is_valid(row) { Some(texts.at(row)) } else { keeps_nulls.then_some("null") }
}

fn array(site: &Site) -> Result<Box<dyn Kernel>> {
    let keeps_nulls = word(site.arguments, 0) == "NULL";
    with_operands(move |operands, rows| {
        map_texts(&[], rows, |row, out| {
            let elements = operands[1..].iter().filter_map(|operand| member(operand, row, keeps_nulls));
            check_length("JSON_ARRAY", elements.clone().map(str::len).sum())?;
            write_list(out, '[', elements, |element, out| out.push_str(element));
            Ok(true)
        })
    })
}

fn object(site: &Site) -> Result<Box<dyn Kernel>> {
    let keeps_nulls = word(site.arguments, 0) == "NULL";
    with_operands(move |operands, rows| {
        let mut members = Vec::new();
        map_texts(&[], rows, |row, out| {
            members.clear();
            for [key, value] in operands[1..].as_chunks::<2>().0.iter().rev() {
                let no_key = || Fault::input("a key of JSON_OBJECT is NULL").advise("give it a name with COALESCE");
                let key = member(key, row, false).ok_or_else(no_key)?;
                members.extend(member(value, row, keeps_nulls).map(|value| (key, value)));
            }
            check_length("JSON_OBJECT", members.iter().map(|(key, value)| key.len() + value.len()).sum())?;
            members.sort_by_key(|(key, _)| *key);
            members.dedup_by_key(|(key, _)| *key);
            write_list(out, '{', &members, |(key, value), out| {
                write_key(key, out);
                out.push_str(value);
            });
            Ok(true)
        })
    })
}

fn stringify(site: &Site) -> Result<Box<dyn Kernel>> {
    let (ty, mut writer) = (site.arguments[0].ty.clone(), Writer { plain: Vec::new(), zone: Zone::utc() });
    with_operands(move |operands, rows| {
        map_texts(operands, rows, |row, out| {
            writer.write(&operands[0].array, operands[0].index(row), &ty, out);
            Ok(true)
        })
    })
}

struct Writer {
    /// A scalar as CAST writes it.
    plain: Vec<u8>,
    zone: Zone,
}

impl Writer {
    fn write(&mut self, array: &ArrayRef, row: usize, ty: &Type, out: &mut String) {
        let items = || {
            let lists = array.as_list::<i32>();
            (lists.values(), lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize)
        };
        match &ty.kind {
            kind if array.is_null(row) || *kind == TypeKind::Null => out.push_str("null"),
            TypeKind::Boolean => out.push_str(if array.as_boolean().value(row) { "true" } else { "false" }),
            TypeKind::Char(_) | TypeKind::Varchar(_) => write_string(array.as_string_view().value(row), out),
            TypeKind::Binary(_) | TypeKind::Varbinary(_) => {
                out.push('"');
                STANDARD.encode_string(array.as_binary_view().value(row), out);
                out.push('"');
            }
            TypeKind::Array(element) => {
                let (items, places) = items();
                write_list(out, '[', places, |at, out| self.write(items, at, element, out));
            }
            TypeKind::Map(..) | TypeKind::Multiset(_) => {
                let count = TypeKind::Int.not_null();
                let value = if let TypeKind::Map(_, value) = &ty.kind { &**value } else { &count };
                let (entries, places) = items();
                let (keys, values) = (entries.as_struct().column(0).as_string_view(), entries.as_struct().column(1));
                let key = |at| if keys.is_valid(at) { keys.value(at) } else { "null" };
                self.write_members(places.map(|at| (key(at), values, at, value)).collect(), out);
            }
            TypeKind::Row(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                self.write_members(
                    columns.map(|(field, column)| (field.name.as_str(), column, row, &field.ty)).collect(),
                    out,
                );
            }
            _ => self.write_scalar(array, row, ty, out),
        }
    }

    fn write_members(&mut self, mut members: Vec<(&str, &ArrayRef, usize, &Type)>, out: &mut String) {
        members.sort_by_key(|member| member.0);
        write_list(out, '{', members, |(name, array, row, ty), out| {
            write_key(name, out);
            self.write(array, row, ty, out);
        });
    }

    /// A timestamp is in ISO's form without trailing zeros, and an instant is in UTC.
    fn write_scalar(&mut self, array: &ArrayRef, row: usize, ty: &Type, out: &mut String) {
        self.plain.clear();
        text::write_value(&mut self.plain, array, row, ty, &self.zone);
        let plain = str::from_utf8(&self.plain).unwrap_or_default();
        match plain.split_once(' ') {
            _ if ty.kind.is_numeric() && plain.ends_with(|last: char| last.is_ascii_digit()) => {
                write_number(plain, out)
            }
            Some((date, time)) if ty.kind.is_timestamp() => {
                let time = if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time };
                let end = if matches!(ty.kind, TypeKind::TimestampLtz(_)) { "Z\"" } else { "\"" };
                out.extend(["\"", date, "T", time, end]);
            }
            _ => write_string(plain, out),
        }
    }
}

fn tidy(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, mut nodes) = (operands[0].texts(), Vec::new());
    map_texts(operands, rows, |row, out| {
        if texts.at(row).trim().is_empty() {
            return Ok(false);
        }
        let not_json = || Fault::input("JSON was given text that is not JSON").advise("test it with IS JSON first");
        Document::parse(texts.at(row), &mut nodes).ok_or_else(not_json)?.write(0, out);
        Ok(true)
    })
}

fn quote(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let texts = operands[0].texts();
    map_texts(operands, rows, |row, out| {
        out.push('"');
        for letter in texts.at(row).chars() {
            match short_escape(letter) {
                Some(escape) => out.extend(['\\', escape]),
                None if letter.is_ascii() => out.push(letter),
                None => letter.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}")),
            }
        }
        out.push('"');
        Ok(true)
    })
}

fn unquote(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, mut nodes) = (operands[0].texts(), Vec::new());
    map_texts(operands, rows, |row, out| {
        let text = texts.at(row);
        let inside = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let is_string = |all: Document| matches!(all.kind(0), Kind::Text { .. });
        let inside = inside.filter(|_| Document::parse(text, &mut nodes).is_some_and(is_string));
        if inside.and_then(|inside| unescape(inside, out)).is_none() {
            out.clear();
            out.push_str(text);
        }
        Ok(true)
    })
}
