//! The formats for programs to read: one line for each row.

use fuseline_expr::Field;

use super::{Layout, Row};

pub struct Delimited {
    columns: Vec<Field>,
    separator: u8,
    write_cell: fn(Option<&[u8]>, &mut Vec<u8>),
}

impl Delimited {
    pub fn csv(columns: Vec<Field>) -> Self {
        Self { columns, separator: b',', write_cell: quote }
    }

    pub fn tabs(columns: Vec<Field>) -> Self {
        Self { columns, separator: b'\t', write_cell: escape }
    }

    fn line<'a>(&self, cells: impl Iterator<Item = Option<&'a [u8]>>, out: &mut Vec<u8>) {
        for (at, cell) in cells.enumerate() {
            if at > 0 {
                out.push(self.separator);
            }
            (self.write_cell)(cell, out);
        }
        out.push(b'\n');
    }
}

impl Layout for Delimited {
    fn begin(&mut self, out: &mut Vec<u8>) {
        self.line(self.columns.iter().map(|column| Some(column.name.as_bytes())), out);
    }

    fn row(&mut self, row: &Row, out: &mut Vec<u8>) {
        self.line(row.cells(), out);
    }
}

/// NULL is an empty field, and the empty string a quoted one.
fn quote(cell: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(text) = cell else { return };
    if !text.is_empty() && !text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for &byte in text {
        out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
    }
    out.push(b'"');
}

fn escape(cell: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(text) = cell else { return out.extend_from_slice(br"\N") };
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(br"\\"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            _ => out.push(byte),
        }
    }
}

/// Takes cells that are JSON already.
pub struct JsonLines(pub Vec<Field>);

impl Layout for JsonLines {
    fn begin(&mut self, _out: &mut Vec<u8>) {}

    fn row(&mut self, row: &Row, out: &mut Vec<u8>) {
        for (at, (column, cell)) in self.0.iter().zip(row.cells()).enumerate() {
            out.push(if at == 0 { b'{' } else { b',' });
            super::row::quote(out, column.name.as_bytes());
            out.push(b':');
            out.extend_from_slice(cell.unwrap_or(b"null"));
        }
        out.extend_from_slice(b"}\n");
    }
}
