//! Aligned columns, for people to read. No value is ever cut: a wide one pushes its neighbours along.

use std::cmp::Ordering;

use fuseline_expr::{Field, TypeKind};
use unicode_width::UnicodeWidthStr;

use super::{Layout, Row};

/// How many rows are held back to measure the columns. Later ones are printed as they come.
const MEASURED_ROWS: usize = 1_000;
/// One huge value does not widen its whole column.
const WIDEST_COLUMN: usize = 100;

pub struct Table {
    columns: Vec<Field>,
    widths: Vec<usize>,
    /// `None` once the header is out, or if it need not wait.
    held: Option<Vec<Vec<String>>>,
    sorts: bool,
}

impl Table {
    /// For a result that ends. If it `sorts`, a result that can be held whole is put in order.
    pub fn measured(columns: Vec<Field>, sorts: bool) -> Self {
        let widths = columns.iter().map(|column| printable(&column.name).width()).collect();
        Self { columns, widths, held: Some(Vec::new()), sorts }
    }

    /// For a result whose rows cannot wait, so widths are guessed from the types.
    pub fn live(columns: Vec<Field>) -> Self {
        let widths =
            columns.iter().map(|column| usual_width(&column.ty.kind).max(printable(&column.name).width())).collect();
        Self { columns, widths, held: None, sorts: false }
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        let Some(rows) = self.held.take() else { return };
        for (at, width) in self.widths.iter_mut().enumerate() {
            *width = rows.iter().map(|row| row[at].width().min(WIDEST_COLUMN)).fold(*width, usize::max);
        }
        self.header(out);
        rows.iter().for_each(|row| self.line(row, out));
    }

    fn header(&self, out: &mut Vec<u8>) {
        self.rule(out);
        self.line(&self.columns.iter().map(|column| printable(&column.name)).collect::<Vec<_>>(), out);
        self.rule(out);
    }

    fn rule(&self, out: &mut Vec<u8>) {
        for width in &self.widths {
            out.push(b'+');
            out.resize(out.len() + width + 2, b'-');
        }
        out.extend_from_slice(b"+\n");
    }

    fn line(&self, cells: &[String], out: &mut Vec<u8>) {
        for ((cell, width), column) in cells.iter().zip(&self.widths).zip(&self.columns) {
            let padding = width.saturating_sub(cell.width());
            let (before, after) = if column.ty.kind.is_numeric() { (padding, 0) } else { (0, padding) };
            out.push(b'|');
            out.resize(out.len() + 1 + before, b' ');
            out.extend_from_slice(cell.as_bytes());
            out.resize(out.len() + 1 + after, b' ');
        }
        out.extend_from_slice(b"|\n");
    }
}

impl Layout for Table {
    fn begin(&mut self, out: &mut Vec<u8>) {
        if self.held.is_none() {
            self.header(out);
        }
    }

    fn row(&mut self, row: &Row, out: &mut Vec<u8>) {
        let show = |cell: Option<&[u8]>| cell.map_or("NULL".into(), |text| printable(&String::from_utf8_lossy(text)));
        let cells: Vec<String> = row.cells().map(show).collect();
        match &mut self.held {
            Some(held) if held.len() < MEASURED_ROWS => held.push(cells),
            _ => {
                self.release(out);
                self.line(&cells, out);
            }
        }
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        if let Some(held) = self.held.as_mut().filter(|_| self.sorts) {
            held.sort_by(|left, right| compare(&self.columns, left, right));
        }
        self.release(out);
        self.rule(out);
    }
}

fn compare(columns: &[Field], left: &[String], right: &[String]) -> Ordering {
    let number = |cell: &String| cell.parse().unwrap_or(f64::NEG_INFINITY);
    let orders = columns.iter().zip(left.iter().zip(right)).map(|(column, (left, right))| {
        if column.ty.kind.is_numeric() { number(left).total_cmp(&number(right)) } else { left.cmp(right) }
    });
    orders.fold(Ordering::Equal, Ordering::then)
}

/// Spells out control characters, which would break the table or command the terminal.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

fn usual_width(kind: &TypeKind) -> usize {
    match *kind {
        TypeKind::Boolean | TypeKind::TinyInt | TypeKind::SmallInt => 6,
        TypeKind::Int | TypeKind::BigInt | TypeKind::Date | TypeKind::Time(_) => 12,
        TypeKind::Decimal { precision, .. } => usize::from(precision.min(18)) + 2,
        TypeKind::Char(length) | TypeKind::Varchar(length) => length.min(24) as usize,
        TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => 20 + usize::from(precision),
        _ => 24,
    }
}
