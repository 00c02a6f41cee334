//! PRINTF, with the formats of Java's `Formatter`.

use std::fmt::Write;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use super::declare::Parameter::{Any, Text};
use super::declare::{Call, Function, Site, function};
use super::operand::with_operands;
use super::output::{check_length, map_texts};
use super::prepared::{Prepared, check_pattern};
use super::substrings::split_at;
use super::{Kernel, Operand};
use crate::arrays::integer_at;
use crate::{Expr, Fault, Result, TypeError, TypeKind, build, text};

pub(super) fn functions() -> Vec<Function> {
    let summary = "The values in a Java format: `%s`, `%d`, `%f`, `%e`, `%g`, `%x`, `%o`, `%c` or `%b`, with flags, \
        width and precision. A NULL value is `null`. NULL if the values do not fit the format.";
    vec![
        function("PRINTF(format[, ...])", &[Text, Any], summary)
            .example("PRINTF('%s: %05d, %,.1f', 'tea', 42, 1234.56e0)", "tea: 00042, 1,234.6")
            .typed(type_printf)
            .fallible()
            .prepared(printf),
    ]
}

fn type_printf(call: Call) -> Result<Expr, TypeError> {
    check_pattern(&call, 0, parse)?;
    let plain = |value: Expr| match &value.ty.kind {
        TypeKind::Boolean | TypeKind::Float | TypeKind::Double => Ok(value),
        kind if kind.is_integer() || kind.is_text() => Ok(value),
        _ => build::cast(value, TypeKind::STRING),
    };
    let arguments = call.arguments.into_iter().map(plain).collect::<Result<_, _>>()?;
    Ok(Call { name: call.name, arguments }.with_type(TypeKind::STRING.nullable()))
}

enum Piece {
    Text(String),
    Value(Conversion),
}

struct Conversion {
    /// Counted from 1, so that it is also the place among the operands.
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

/// `None` for a format that Java rejects.
fn parse(format: &str) -> Result<Option<Vec<Piece>>> {
    let (mut pieces, mut rest, mut next, mut previous) = (Vec::new(), format, 1, 0);
    while let Some((before, after)) = rest.split_once('%') {
        pieces.push(Piece::Text(before.to_owned()));
        rest = after;
        let index = rest.split_once('$').and_then(|(digits, after)| Some((digits.parse::<u16>().ok()?, after)));
        rest = index.map_or(rest, |(_, after)| after);
        let flags = take_while(&mut rest, |letter| "-#+ 0,(<".contains(letter)).to_owned();
        let number = |rest: &mut &str| {
            let digits = take_while(rest, |letter| letter.is_ascii_digit());
            (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
        };
        let width = number(&mut rest).unwrap_or(0);
        let precision = if take_while(&mut rest, |letter| letter == '.').is_empty() { None } else { number(&mut rest) };
        check_length("PRINTF", width.max(precision.unwrap_or(0)))?;
        let Some(letter) = rest.chars().next() else { return Ok(None) };
        rest = &rest[letter.len_utf8()..];
        let (allowed, takes_precision) = match letter {
            '%' | 'n' => {
                pieces.push(Piece::Text(if letter == 'n' { "\n" } else { "%" }.to_owned()));
                continue;
            }
            's' | 'S' | 'b' | 'B' => ("<-", true),
            'c' | 'C' => ("<-", false),
            'd' => ("<-+ 0,(", false),
            'x' | 'X' | 'o' => ("<-#0", false),
            'f' => ("<-#+ 0,(", true),
            'e' | 'E' => ("<-#+ 0(", true),
            'g' | 'G' => ("<-+ 0,(", true),
            't' | 'T' | 'a' | 'A' | 'h' | 'H' => {
                return Err(Fault::input(format!("the format `%{letter}` of PRINTF is not supported"))
                    .advise("use `%s`, with DATE_FORMAT for a time"));
            }
            _ => return Ok(None),
        };
        let has = |flag| flags.contains(flag);
        let clashes = (has('-') && has('0')) || (has('+') && has(' ')) || (width == 0 && (has('-') || has('0')));
        if clashes || !flags.chars().all(|flag| allowed.contains(flag)) || (precision.is_some() && !takes_precision) {
            return Ok(None);
        }
        previous = match index {
            _ if has('<') => previous,
            Some((index, _)) => index.into(),
            None => {
                next += 1;
                next - 1
            }
        };
        pieces.push(Piece::Value(Conversion { argument: previous, flags, width, precision, letter }));
    }
    pieces.push(Piece::Text(rest.to_owned()));
    Ok(Some(pieces))
}

fn take_while<'a>(text: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|letter| !wanted(letter)).unwrap_or(text.len()));
    *text = rest;
    taken
}

fn printf(site: &Site) -> Result<Box<dyn Kernel>> {
    let (mut prepared, mut field) = (Prepared::new(site, 0, parse), Field::default());
    with_operands(move |operands, rows| {
        let formats = operands[0].texts();
        map_texts(&operands[..1], rows, |row, out| {
            let Some(pieces) = prepared.require(formats.at(row))? else { return Ok(false) };
            for piece in pieces.iter() {
                match piece {
                    Piece::Text(text) => out.push_str(text),
                    Piece::Value(conversion) => {
                        let value = operands.get(conversion.argument).filter(|_| conversion.argument > 0);
                        if value.and_then(|value| field.write(conversion, value, row)).is_none() {
                            return Ok(false);
                        }
                        field.pad(conversion, out);
                    }
                }
                check_length("PRINTF", out.len())?;
            }
            Ok(true)
        })
    })
}

/// One converted value, and the room to make it in.
#[derive(Default)]
struct Field {
    text: String,
    /// Where zeros go, if it is a number that takes them.
    zeros_at: Option<usize>,
    digits: Vec<u8>,
}

impl Field {
    /// `None` if the conversion is not for such a value.
    fn write(&mut self, conversion: &Conversion, operand: &Operand, row: usize) -> Option<()> {
        let (array, at) = (operand.array.as_ref(), operand.index(row));
        self.text.clear();
        self.digits.clear();
        self.zeros_at = None;
        let real = match array.data_type() {
            DataType::Float32 => Some(f64::from(array.as_primitive::<Float32Type>().value(at))),
            DataType::Float64 => Some(array.as_primitive::<Float64Type>().value(at)),
            _ => None,
        };
        let integer = array.data_type().is_integer().then(|| integer_at(array, at));
        match conversion.letter.to_ascii_lowercase() {
            'b' => {
                write!(self.text, "{}", array.is_valid(at) && array.as_boolean_opt().is_none_or(|all| all.value(at)))
                    .ok()?
            }
            _ if array.is_null(at) => self.text.push_str("null"),
            's' => self.write_plain(array, at)?,
            'c' => self
                .text
                .push(char::from_u32(integer?.try_into().ok()?).filter(|_| *array.data_type() != DataType::Int64)?),
            'd' => {
                text::write_padded(&mut self.digits, integer?.unsigned_abs(), 1);
                self.signed(conversion, integer? < 0, |field| {
                    field.push_digits(conversion, field.digits.len() as i64, 0)
                });
            }
            letter @ ('x' | 'o') => {
                let bits = integer? as u64 & u64::MAX >> (64 - 8 * array.data_type().primitive_width()?);
                self.text.extend(conversion.flags.contains('#').then_some(if letter == 'x' { "0x" } else { "0" }));
                self.zeros_at = Some(self.text.len());
                if letter == 'x' { write!(self.text, "{bits:x}") } else { write!(self.text, "{bits:o}") }.ok()?;
            }
            _ => return self.write_real(conversion, real?),
        }
        self.text.truncate(split_at(&self.text, conversion.precision.unwrap_or(usize::MAX)).0.len());
        Some(())
    }

    fn write_plain(&mut self, array: &dyn Array, at: usize) -> Option<()> {
        match array.data_type() {
            DataType::Utf8View => return self.text.write_str(array.as_string_view().value(at)).ok(),
            DataType::Boolean => return write!(self.text, "{}", array.as_boolean().value(at)).ok(),
            DataType::Float32 => text::write_float(&mut self.digits, array.as_primitive::<Float32Type>().value(at)),
            DataType::Float64 => text::write_double(&mut self.digits, array.as_primitive::<Float64Type>().value(at)),
            _ => text::write_integer(&mut self.digits, integer_at(array, at)),
        }
        self.text.write_str(str::from_utf8(&self.digits).ok()?).ok()
    }

    fn signed(&mut self, conversion: &Conversion, negative: bool, write: impl FnOnce(&mut Self)) {
        let bracketed = negative && conversion.flags.contains('(');
        match negative {
            true => self.text.push(if bracketed { '(' } else { '-' }),
            false => self.text.extend(conversion.flags.chars().find(|flag| matches!(flag, '+' | ' '))),
        }
        self.zeros_at = Some(self.text.len());
        write(self);
        self.text.extend(bracketed.then_some(')'));
    }

    /// Java rounds the shortest digits that identify a number, and rounds halves up.
    fn write_real(&mut self, conversion: &Conversion, value: f64) -> Option<()> {
        if !value.is_finite() {
            match value.is_nan() {
                true => self.text.push_str("NaN"),
                false => self.signed(conversion, value < 0.0, |field| field.text.push_str("Infinity")),
            }
            self.zeros_at = None;
            return Some(());
        }
        write!(self.text, "{:e}", value.abs()).ok()?;
        let (mantissa, exponent) = self.text.split_once('e')?;
        self.digits.extend(mantissa.bytes().filter(u8::is_ascii_digit));
        let mut whole = exponent.parse::<i64>().ok()? + 1;
        self.text.clear();
        let (precision, letter) = (conversion.precision.unwrap_or(6) as i64, conversion.letter.to_ascii_lowercase());
        let significant = match letter {
            'f' => whole + precision,
            'e' => 1 + precision,
            _ => precision.max(1),
        };
        whole += self.round(significant);
        self.signed(conversion, value.is_sign_negative(), |field| match letter {
            'f' => field.push_digits(conversion, whole, precision),
            'g' if (-3..=significant).contains(&whole) => field.push_digits(conversion, whole, significant - whole),
            _ => {
                field.push_digits(conversion, 1, significant - 1);
                _ = write!(field.text, "e{:+03}", whole - 1);
            }
        });
        Some(())
    }

    /// Keeps so many digits, and gives the number of those that a carry added in front.
    fn round(&mut self, kept: i64) -> i64 {
        let dropped = usize::try_from(kept).ok().and_then(|kept| self.digits.get(kept));
        let up = dropped.is_some_and(|digit| *digit >= b'5');
        self.digits.truncate(kept.max(0) as usize);
        if !up {
            return 0;
        }
        while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match self.digits.last_mut() {
            Some(last) => *last += 1,
            None => {
                self.digits.push(b'1');
                return 1;
            }
        }
        0
    }

    /// Writes the digits with the point after the first `whole` of them, and zeros where they end.
    fn push_digits(&mut self, conversion: &Conversion, whole: i64, decimals: i64) {
        let digit = |at: i64| char::from(*usize::try_from(at).ok().and_then(|at| self.digits.get(at)).unwrap_or(&b'0'));
        self.text.extend((whole <= 0).then_some('0'));
        for at in 0..whole {
            self.text.extend((at > 0 && (whole - at) % 3 == 0 && conversion.flags.contains(',')).then_some(','));
            self.text.push(digit(at));
        }
        self.text.extend((decimals > 0 || conversion.flags.contains('#')).then_some('.'));
        self.text.extend((whole..whole + decimals).map(digit));
    }

    fn pad(&mut self, conversion: &Conversion, out: &mut String) {
        if conversion.letter.is_ascii_uppercase() {
            self.text = self.text.to_uppercase();
        }
        let (at, fill) = match self.zeros_at {
            _ if conversion.flags.contains('-') => (self.text.len(), ' '),
            Some(at) if conversion.flags.contains('0') => (at, '0'),
            _ => (0, ' '),
        };
        out.push_str(&self.text[..at]);
        out.extend(std::iter::repeat_n(fill, conversion.width.saturating_sub(self.text.encode_utf16().count())));
        out.push_str(&self.text[at..]);
    }
}
