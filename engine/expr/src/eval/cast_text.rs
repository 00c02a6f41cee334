//! Casts to and from strings, of characters and of bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, StringViewArray, StringViewBuilder};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};

use super::cast::{Cast, truncate_time};
use super::loops::{as_bytes, booleans, partial};
use crate::arrays::{from_integers, primitive};
use crate::decimal::Shape;
use crate::{Fault, Layout, Result, Type, TypeKind, UNBOUNDED_LENGTH, text};

/// How much of a value an error quotes, in characters.
const QUOTED_LENGTH: usize = 100;

/// A string type's length, and whether shorter values are padded to it.
fn length_of(kind: &TypeKind) -> (usize, bool) {
    match *kind {
        TypeKind::Char(length) | TypeKind::Binary(length) => (length as usize, true),
        TypeKind::Varchar(length) | TypeKind::Varbinary(length) => (length as usize, false),
        _ => (UNBOUNDED_LENGTH as usize, false),
    }
}

fn first_characters(text: &str, count: usize) -> &str {
    if text.len() <= count { text } else { text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]) }
}

impl Cast {
    pub fn write_text(&self, array: &ArrayRef, from: &Type, to: &TypeKind) -> ArrayRef {
        let (length, padded) = length_of(to);
        if from.kind.is_text() && !padded && length_of(&from.kind).0 <= length {
            return array.clone();
        }
        let mut texts = StringViewBuilder::with_capacity(array.len());
        let mut buffer = Vec::new();
        for row in 0..array.len() {
            if array.is_null(row) {
                texts.append_null();
                continue;
            }
            buffer.clear();
            match from.layout() {
                Layout::Bytes => buffer.extend_from_slice(array.as_binary_view().value(row)),
                _ => text::write_value(&mut buffer, array, row, from, &self.zone),
            }
            if padded {
                let present = String::from_utf8_lossy(&buffer).chars().count();
                buffer.resize(buffer.len() + length.saturating_sub(present), b' ');
            }
            texts.append_value(first_characters(&String::from_utf8_lossy(&buffer), length));
        }
        Arc::new(texts.finish())
    }

    pub fn read_text(&self, texts: &StringViewArray, to: &TypeKind) -> Result<ArrayRef> {
        let (rows, nulls) = (texts.len(), texts.nulls());
        let missing = |row| self.refuse(|| self.unreadable(texts, row, to));
        Ok(match *to {
            TypeKind::Boolean => {
                let (results, nulls) = partial(rows, nulls, |row| text::parse_boolean(texts.value(row)), &missing)?;
                booleans(results.into(), nulls)
            }
            TypeKind::Float => {
                let (results, nulls) = partial(rows, nulls, |row| text::parse_float(texts.value(row)), &missing)?;
                primitive::<Float32Type>(results, nulls)
            }
            TypeKind::Double => {
                let (results, nulls) = partial(rows, nulls, |row| text::parse_double(texts.value(row)), &missing)?;
                primitive::<Float64Type>(results, nulls)
            }
            TypeKind::Decimal { precision, scale } => {
                let parse = |row| text::parse_decimal(texts.value(row), Shape { precision, scale });
                let unless_too_large = |row| if parse(row).is_some() { Ok(()) } else { missing(row) };
                let (results, nulls) = partial(rows, nulls, |row| parse(row).flatten(), &unless_too_large)?;
                primitive::<Decimal128Type>(results, nulls)
            }
            _ => {
                let (results, nulls) = partial(rows, nulls, |row| self.read_integer(texts.value(row), to), &missing)?;
                from_integers(results, nulls, to.layout())
            }
        })
    }

    /// Reads any type that is stored as an integer.
    fn read_integer(&self, content: &str, to: &TypeKind) -> Option<i64> {
        match *to {
            TypeKind::Date => text::parse_date(content).map(i64::from),
            TypeKind::Time(precision) => Some(truncate_time(text::parse_time(content)?.into(), precision)),
            TypeKind::Timestamp(precision) => text::parse_timestamp(content)?.to_ticks(precision),
            TypeKind::TimestampLtz(precision) => {
                text::parse_timestamp(content)?.to_instant(&self.zone).to_ticks(precision)
            }
            TypeKind::TinyInt => i8::try_from(text::parse_integer(content)?).ok().map(i64::from),
            TypeKind::SmallInt => i16::try_from(text::parse_integer(content)?).ok().map(i64::from),
            TypeKind::Int => i32::try_from(text::parse_integer(content)?).ok().map(i64::from),
            _ => text::parse_integer(content),
        }
    }

    fn unreadable(&self, texts: &StringViewArray, row: usize, to: &TypeKind) -> Fault {
        if to.is_timestamp() && text::parse_timestamp(texts.value(row)).is_some() {
            return Fault::timestamp_out_of_range(to)
                .at(format!("'{}'", first_characters(texts.value(row), QUOTED_LENGTH)));
        }
        self.unconvertible(texts, row, &TypeKind::STRING.nullable(), to)
    }

    pub fn unconvertible(&self, array: &dyn Array, row: usize, from: &Type, to: &TypeKind) -> Fault {
        let mut written = Vec::new();
        text::write_value(&mut written, array, row, from, &self.zone);
        let whole = String::from_utf8_lossy(&written);
        let shown = first_characters(&whole, QUOTED_LENGTH);
        let more = if shown.len() < whole.len() { "..." } else { "" };
        Fault::input(format!("cannot cast '{shown}{more}' to {to}")).advise("use TRY_CAST to get NULL for such values")
    }
}

/// From characters or bytes to bytes.
pub(super) fn resize_bytes(array: &ArrayRef, to: &TypeKind) -> ArrayRef {
    let source = as_bytes(array);
    if *to == TypeKind::BYTES {
        return Arc::new(source);
    }
    let (length, padded) = length_of(to);
    let mut resized = BinaryViewBuilder::with_capacity(source.len());
    let mut buffer = Vec::new();
    for value in &source {
        resized.append_option(value.map(|bytes| {
            bytes.clone_into(&mut buffer);
            buffer.resize(if padded { length } else { length.min(bytes.len()) }, 0);
            &buffer
        }));
    }
    Arc::new(resized.finish())
}
