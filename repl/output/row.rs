//! Turns the rows of a chunk into cells of text.

use arrow::array::{Array, AsArray};
use fuseline_expr::text::write_value;
use fuseline_expr::{Chunk, Field, RowKind, Type, TypeKind, Zone};

/// The cells of one row, end to end.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Row {
    text: Vec<u8>,
    /// Where each cell ends; `None` for NULL.
    ends: Vec<Option<usize>>,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut start = 0;
        self.ends.iter().map(move |end| end.map(|end| &self.text[std::mem::replace(&mut start, end)..end]))
    }
}

pub struct RowWriter {
    pub columns: Vec<Field>,
    pub zone: Zone,
    /// Whether the row's kind is its first cell.
    pub shows_kinds: bool,
    /// Whether cells are JSON, rather than as `CAST(x AS STRING)` gives them.
    pub as_json: bool,
}

impl RowWriter {
    pub fn write(&self, chunk: &Chunk, mut take: impl FnMut(RowKind, &Row)) {
        let mut row = Row::default();
        for at in 0..chunk.rows {
            row.text.clear();
            row.ends.clear();
            if self.shows_kinds {
                let quote = if self.as_json { "\"" } else { "" };
                row.text.extend([quote, chunk.kind(at).symbol(), quote].into_iter().flat_map(str::bytes));
                row.ends.push(Some(row.text.len()));
            }
            for (column, array) in self.columns.iter().zip(&chunk.columns) {
                let end = array.is_valid(at).then(|| {
                    match self.as_json {
                        true => self.json(&mut row.text, array, at, &column.ty),
                        false => write_value(&mut row.text, array, at, &column.ty, &self.zone),
                    }
                    row.text.len()
                });
                row.ends.push(end);
            }
            take(chunk.kind(at), &row);
        }
    }

    fn json(&self, out: &mut Vec<u8>, array: &dyn Array, at: usize, ty: &Type) {
        match (&ty.kind, ty.kind.element()) {
            _ if array.is_null(at) => out.extend_from_slice(b"null"),
            (TypeKind::Boolean, _) => {
                out.extend_from_slice(if array.as_boolean().value(at) { b"true" } else { b"false" })
            }
            (TypeKind::Row(fields), _) => enclose(out, *b"{}", fields.len(), |out, field| {
                quote(out, fields[field].name.as_bytes());
                out.push(b':');
                self.json(out, array.as_struct().column(field), at, &fields[field].ty);
            }),
            (TypeKind::Array(_), Some(element)) => {
                let items = array.as_list::<i32>().value(at);
                enclose(out, *b"[]", items.len(), |out, item| self.json(out, &items, item, &element));
            }
            (_, Some(entry)) => {
                let (entries, parts) = (array.as_list::<i32>().value(at), entry.kind.fields());
                enclose(out, *b"{}", entries.len(), |out, entry| {
                    quote(out, &self.text(entries.as_struct().column(0), entry, &parts[0].ty));
                    out.push(b':');
                    self.json(out, entries.as_struct().column(1), entry, &parts[1].ty);
                });
            }
            (kind, None) => {
                let text = self.text(array, at, ty);
                // NaN and Infinity are no JSON numbers.
                let is_number = kind.is_numeric() && text.last().is_some_and(u8::is_ascii_digit);
                if is_number { out.extend_from_slice(&text) } else { quote(out, &text) }
            }
        }
    }

    fn text(&self, array: &dyn Array, at: usize, ty: &Type) -> Vec<u8> {
        let mut text = Vec::new();
        write_value(&mut text, array, at, ty, &self.zone);
        text
    }
}

fn enclose(out: &mut Vec<u8>, [open, close]: [u8; 2], items: usize, mut write: impl FnMut(&mut Vec<u8>, usize)) {
    out.push(open);
    for item in 0..items {
        out.extend((item > 0).then_some(b','));
        write(out, item);
    }
    out.push(close);
}

pub fn quote(out: &mut Vec<u8>, text: &[u8]) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
}
