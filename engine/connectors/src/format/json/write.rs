//! Writes rows as JSON objects, with keys in the order of the columns.

use std::ops::Range;

use fuseline_expr::{Fault, Field, Result, text};

use crate::format::cells::{Cell, Cells};
use crate::format::plain::Plain;
use crate::format::scan::find_stop;

/// What becomes of a map's entry whose key is NULL.
#[derive(Clone, Copy)]
pub enum NullKeys {
    Fail,
    Drop,
    Literal,
}

pub struct Writer {
    pub plain: Plain,
    pub omit_nulls: bool,
    pub null_keys: NullKeys,
    pub null_key: String,
}

impl Writer {
    pub fn object(&self, out: &mut Vec<u8>, fields: &[Field], columns: &[Cells], row: usize) -> Result<()> {
        out.push(b'{');
        for (field, column) in fields.iter().zip(columns) {
            match column.get(row) {
                Cell::Null if self.omit_nulls => {}
                cell => self.member(out, &field.name, cell)?,
            }
        }
        close(out, b'}');
        Ok(())
    }

    fn map(&self, out: &mut Vec<u8>, [keys, values]: &[Cells; 2], entries: Range<usize>) -> Result<()> {
        out.push(b'{');
        for at in entries {
            match (keys.get(at), self.null_keys) {
                (Cell::Text(key), _) => self.member(out, key, values.get(at))?,
                (_, NullKeys::Literal) => self.member(out, &self.null_key, values.get(at))?,
                (_, NullKeys::Drop) => {}
                (_, NullKeys::Fail) => {
                    return Err(Fault::input("a map with a NULL key cannot be written as JSON")
                        .advise("set 'json.map-null-key.mode' to 'DROP' or 'LITERAL'"));
                }
            }
        }
        close(out, b'}');
        Ok(())
    }

    fn member(&self, out: &mut Vec<u8>, key: &str, cell: Cell) -> Result<()> {
        string(out, key);
        out.push(b':');
        self.item(out, cell)
    }

    /// Writes a value and a comma.
    fn item(&self, out: &mut Vec<u8>, cell: Cell) -> Result<()> {
        match cell {
            Cell::Null => out.extend_from_slice(b"null"),
            Cell::Text(text) => string(out, text),
            Cell::Row(fields, columns, row) => self.object(out, fields, columns, row)?,
            Cell::Map(pairs, entries) => self.map(out, pairs, entries)?,
            Cell::Array(items, mut range) => {
                out.push(b'[');
                range.try_for_each(|at| self.item(out, items.get(at)))?;
                close(out, b']');
            }
            _ if is_bare(&cell) => self.plain.write(out, &cell),
            _ => {
                out.push(b'"');
                self.plain.write(out, &cell);
                out.push(b'"');
            }
        }
        out.push(b',');
        Ok(())
    }
}

/// Whether JSON has a way to write the scalar other than as a string.
fn is_bare(cell: &Cell) -> bool {
    match cell {
        Cell::Bool(_) | Cell::Integer(_) | Cell::Decimal(..) | Cell::Months(_) | Cell::Millis(_) => true,
        Cell::Float(value) => value.is_finite(),
        Cell::Double(value) => value.is_finite(),
        _ => false,
    }
}

/// Ends an array or an object, in place of the comma after its last item.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn string(out: &mut Vec<u8>, text: &str) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    out.push(b'"');
    loop {
        let stop = find_stop(bytes, at, b'"', b'\\');
        out.extend_from_slice(&bytes[at..stop]);
        let Some(&byte) = bytes.get(stop) else { return out.push(b'"') };
        match b"\"\\\n\r\t\x08\x0c".iter().position(|short| *short == byte) {
            Some(short) => out.extend([b'\\', b"\"\\nrtbf"[short]]),
            None => {
                out.extend_from_slice(b"\\u00");
                text::write_hex(out, &[byte]);
            }
        }
        at = stop + 1;
    }
}
