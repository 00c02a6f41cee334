//! Converts the fields of a CSV record, and works out what would read a bad one.

use fuseline_expr::{Fault, Field, Result, TypeKind};

use super::Csv;
use super::locate::Fields;
use super::split::{Span, Split};
use crate::format::block::Block;
use crate::format::column::Column;
use crate::format::decode::{Record, Records, Tally};
use crate::format::misfit::{Misfit, quote};
use crate::format::scan;
use crate::format::tile::Tiles;

/// What other programs write for NULL.
const NULL_WORDS: [&str; 9] = ["", "NA", "N/A", "NULL", "\\N", "None", "nil", "-", "?"];
/// Other separators, and how an option spells them.
const DELIMITERS: [(char, &str); 4] = [(',', ","), (';', ";"), ('\t', "\\t"), ('|', "|")];

pub struct Reader {
    csv: Csv,
    /// The position in a record of each column that is read.
    read: Vec<usize>,
    /// One more than there are columns, to tell a trailing delimiter from an extra field.
    spans: Vec<Span>,
    unescaped: String,
    /// Whether only blank lines and comments have come since the start of the input.
    before_first: bool,
}

impl Records for Reader {
    #[inline]
    fn read(&mut self, block: &Block, at: usize, row: usize, columns: &mut [Column], tally: &mut Tally) -> Record {
        let text = block.text();
        self.before_first |= block.first_record == Some(at);
        let (count, next) = match self.csv.syntax.split(text.as_bytes(), at, &mut self.spans) {
            Split::Unfinished => return Record::Unfinished,
            Split::Comment(next) => return Record::Nothing(next),
            Split::Fields(1, next) if self.is_blank(&text[at..next]) => return Record::Nothing(next),
            Split::Fields(count, next) => (Some(count), next),
            Split::Malformed(next) => (None, next),
        };
        let is_first = std::mem::take(&mut self.before_first);
        if is_first && self.csv.skip_first_line {
            return Record::Nothing(next);
        }
        let Some(count) = count else { return Record::of(Err(stray_quote(&text[at..next])), next) };
        if count != self.csv.fields.len() && !self.tolerates(count) {
            return Record::of(Err(self.csv.wrong_width(count, &text[at..next])), next);
        }
        let converted = self.convert(text, count, &text[at..next], row, columns, tally);
        Record::of(
            converted.map_err(|fault| if is_first { self.blame_header(text, count, fault) } else { fault }),
            next,
        )
    }

    fn tiles(&self, columns: &[Column]) -> Option<Tiles> {
        Tiles::new(Fields::new(&self.csv, &self.read)?, columns)
    }
}

impl Reader {
    pub fn new(csv: Csv, read: &[usize]) -> Self {
        let spans = vec![Span::default(); csv.fields.len() + 1];
        Self { csv, read: read.to_vec(), spans, unescaped: String::new(), before_first: false }
    }

    /// Spaces alone are a value only in a table of one column.
    fn is_blank(&self, line: &str) -> bool {
        matches!(line, "\n" | "\r\n") || (self.csv.fields.len() > 1 && line.trim_ascii().is_empty())
    }

    /// Whether a record of another width than the table's is still converted.
    fn tolerates(&self, count: usize) -> bool {
        let width = self.csv.fields.len();
        let trailing = count == width + 1 && self.spans[width].start == self.spans[width].end;
        match count < width {
            true => self.csv.allow_missing_fields || self.csv.lenient,
            false => self.csv.allow_extra_fields || (trailing && self.csv.allow_trailing_delimiter),
        }
    }

    #[inline(always)]
    fn convert(
        &mut self,
        text: &str,
        count: usize,
        line: &str,
        row: usize,
        columns: &mut [Column],
        tally: &mut Tally,
    ) -> Result<()> {
        let csv = &self.csv;
        for (column, &position) in columns.iter_mut().zip(&self.read) {
            if position >= count {
                if !csv.allow_missing_fields || column.push_null().is_err() {
                    tally.excuse(column, row, &|_| csv.wrong_width(count, line))?;
                }
                continue;
            }
            let span = self.spans[position];
            let mut field = &text[span.start..span.end];
            if span.escaped {
                csv.syntax.unescape(field, span.quoted, &mut self.unescaped);
                field = &self.unescaped;
            } else if column.integers.is_some()
                && let Some((value, end)) = scan::integer(text.as_bytes(), span.start)
                && end == span.end
                && !csv.is_null(field)
                && column.push_integer(value).is_ok()
            {
                continue;
            }
            match column.children.is_empty() {
                true => csv.scalar(field, column, tally)?,
                false => csv.nested(field, column, tally)?,
            }
        }
        Ok(())
    }

    #[cold]
    fn blame_header(&self, text: &str, count: usize, fault: Fault) -> Fault {
        let mut fields = self.spans.iter().take(count).map(|span| text[span.start..span.end].trim());
        let is_word = |field: &str| field.starts_with(char::is_alphabetic) && !is_null_word(field);
        let names_column = |(field, column): (&str, &Field)| field.eq_ignore_ascii_case(&column.name);
        if fields.clone().zip(&self.csv.fields).any(names_column) || fields.all(is_word) {
            return fault.advise("if this line is a header, skip it with 'csv.ignore-first-line' = 'true'");
        }
        fault
    }
}

impl Csv {
    #[inline(always)]
    fn is_null(&self, field: &str) -> bool {
        self.null_literal.as_deref() == Some(field) || (self.empty_is_null && field.is_empty())
    }

    #[inline(always)]
    fn scalar(&self, field: &str, column: &mut Column, tally: &mut Tally) -> Result<()> {
        let pushed = if self.is_null(field) { column.push_null() } else { column.parse(field) };
        pushed.or_else(|misfit| tally.excuse(column, column.rows(), &|column| explain(misfit, column, field)))
    }

    /// Reads an ARRAY or a ROW, whose parts share one field.
    fn nested(&self, field: &str, column: &mut Column, tally: &mut Tally) -> Result<()> {
        if self.is_null(field) {
            return self.scalar(field, column, tally);
        }
        let parts = field.split(&self.item_delimiter);
        if let TypeKind::Array(_) = column.ty.kind {
            for part in parts.filter(|_| !field.is_empty()) {
                self.scalar(part, &mut column.children[0], tally)?;
            }
        } else if parts.clone().count() == column.children.len() {
            parts.zip(&mut column.children).try_for_each(|(part, child)| self.scalar(part, child, tally))?;
        } else {
            return tally.excuse(column, column.rows(), &|column| explain(Misfit::Malformed, column, field));
        }
        column.push_nested();
        Ok(())
    }

    #[cold]
    fn wrong_width(&self, count: usize, line: &str) -> Fault {
        let (width, line) = (self.fields.len(), line.trim_end_matches(['\r', '\n']));
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let separates = |(delimiter, _): &&(char, &str)| {
            [*delimiter as u8] != self.syntax.delimiter[..] && width > 1 && line.split(*delimiter).count() == width
        };
        let advice = match DELIMITERS.iter().find(separates) {
            Some((_, spelled)) => format!("set 'csv.field-delimiter' = '{spelled}'"),
            None if line.starts_with('{') => "if this is JSON, set 'format' = 'json'".into(),
            None if line.starts_with('#') => "skip comments with 'csv.allow-comments' = 'true'".into(),
            None if line.contains('\r') => "end lines with LF or CR LF, as with `tr '\\r' '\\n'`".into(),
            None if count > width => "declare every field, or set 'csv.ignore-trailing-unmappable' = 'true'".into(),
            None => "'csv.fail-on-missing-columns' = 'false' reads missing fields as NULL".into(),
        };
        let (fields, columns) = (counted(count, "field"), counted(width, "column"));
        Fault::input(format!("{} has {fields}, but the table has {columns}", quote(line))).advise(advice)
    }
}

fn is_null_word(field: &str) -> bool {
    NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(field))
}

fn explain(misfit: Misfit, column: &Column, field: &str) -> Fault {
    let fault = misfit.explain(column, field);
    match misfit {
        Misfit::Malformed if is_null_word(field) => {
            fault.advise(format!("if it means NULL, set 'csv.null-literal' = '{field}'"))
        }
        _ => fault,
    }
}

#[cold]
fn stray_quote(line: &str) -> Fault {
    Fault::input(format!("text follows a closing quote in {}", quote(line.trim_end()))).advise(
        "double a quote inside a quoted field, or set 'csv.escape-character', 'csv.field-delimiter' \
         or 'csv.disable-quote-character' to match the input",
    )
}
