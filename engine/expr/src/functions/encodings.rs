//! Between text and bytes: digits, Base64 and character sets.

use std::fmt::Write;

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{PAD_INDIFFERENT, STANDARD};

use super::declare::Parameter::{Any, Bytes, Integer, Text};
use super::declare::{Call, Function, Site, function};
use super::operand::with_operands;
use super::output::{map_bytes, map_texts};
use super::prepared::{Prepared, check_pattern};
use super::{Kernel, Operand};
use crate::{Expr, Fault, Layout, Result, TypeError, TypeKind};

pub(super) const UPPER_DIGITS: &[u8; 16] = b"0123456789ABCDEF";

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("BIN(integer)", &[Integer], "In binary digits; all 64 if it is negative.")
            .example("BIN(12)", "1100")
            .kernel(|operands, rows| {
                let numbers = operands[0].integers();
                map_texts(operands, rows, |row, out| Ok(write!(out, "{:b}", numbers.at(row)).is_ok()))
            }),
        function("HEX(value)", &[Any], "An integer, or the bytes of a string, in hexadecimal digits.")
            .example("HEX('hé')", "68C3A9")
            .typed(|call| {
                let parameter = if call.arguments[0].ty.kind.is_numeric() { Integer } else { Bytes };
                Ok(call.fitted(&[parameter])?.returning(TypeKind::STRING))
            })
            .prepared(|site| {
                let of_bytes = site.arguments[0].ty.layout() == Layout::Bytes;
                Ok(Box::new(if of_bytes { hex_of_bytes } else { hex_of_integer }))
            }),
        function("UNHEX(text)", &[Text], "The bytes that the digits spell, or NULL. An odd first digit gives a zero.")
            .example("HEX(UNHEX('68c3'))", "68C3")
            .returns_nullable(TypeKind::BYTES)
            .kernel(unhex),
        function("TO_BASE64(value)", &[Bytes], "A string or bytes in Base64.")
            .example("TO_BASE64('tea')", "dGVh")
            .kernel(|operands, rows| {
                map_texts(operands, rows, |row, out| {
                    STANDARD.encode_string(operands[0].bytes(row), out);
                    Ok(true)
                })
            }),
        function("FROM_BASE64(text)", &[Bytes], "The string that it holds. Text that is not Base64 fails the job.")
            .example("FROM_BASE64('dGVh')", "tea")
            .fallible()
            .kernel(from_base64),
        function(
            "ENCODE(text, charset)",
            &[Text],
            "As bytes of UTF-8, UTF-16, UTF-16BE, UTF-16LE, ISO-8859-1 or US-ASCII.",
        )
        .example("HEX(ENCODE('é', 'UTF-16BE'))", "00E9")
        .typed(|call| with_charset(call, TypeKind::BYTES))
        .fallible()
        .prepared(encode),
        function("DECODE(bytes, charset)", &[Bytes, Text], "The reverse. What is no character becomes U+FFFD.")
            .example("DECODE(x'e9', 'ISO-8859-1')", "é")
            .typed(|call| with_charset(call, TypeKind::STRING))
            .fallible()
            .prepared(decode),
    ]
}

pub(super) fn push_hex(out: &mut String, bytes: &[u8], digits: &[u8; 16]) {
    out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| char::from(digits[usize::from(half)])));
}

/// The byte that two hexadecimal digits spell.
pub(super) fn hex_byte(digits: &[u8]) -> Option<u8> {
    let digit = |at: usize| char::from(*digits.get(at)?).to_digit(16);
    Some((digit(0)? * 16 + digit(1)?) as u8)
}

fn hex_of_bytes(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    map_texts(operands, rows, |row, out| {
        push_hex(out, operands[0].bytes(row), UPPER_DIGITS);
        Ok(true)
    })
}

fn hex_of_integer(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let numbers = operands[0].integers();
    map_texts(operands, rows, |row, out| Ok(write!(out, "{:X}", numbers.at(row)).is_ok()))
}

fn unhex(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let texts = operands[0].texts();
    map_bytes(operands, rows, |row, out| {
        let digits = texts.at(row).as_bytes();
        let (odd, pairs) = digits.split_at(digits.len() % 2);
        out.resize(odd.len(), 0);
        out.extend(pairs.chunks(2).map_while(hex_byte));
        Ok(digits.iter().all(u8::is_ascii_hexdigit))
    })
}

fn from_base64(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    static LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));
    let mut bytes = Vec::new();
    map_texts(operands, rows, |row, out| {
        bytes.clear();
        LENIENT.decode_vec(operands[0].bytes(row), &mut bytes).map_err(|_| {
            Fault::input("FROM_BASE64 was given text that is not Base64")
                .advise("it takes letters, digits, `+` and `/`, and `=` only at the end")
        })?;
        out.push_str(&String::from_utf8_lossy(&bytes));
        Ok(true)
    })
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// One byte for each character up to this one.
    UpTo(u8),
    /// With a `mark`, the text starts by saying its byte order.
    Utf16 {
        big_endian: bool,
        mark: bool,
    },
}

impl Charset {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "UTF8" => Self::Utf8,
            "USASCII" | "ASCII" => Self::UpTo(0x7F),
            "ISO88591" | "LATIN1" => Self::UpTo(0xFF),
            "UTF16" => Self::Utf16 { big_endian: true, mark: true },
            "UTF16BE" => Self::Utf16 { big_endian: true, mark: false },
            "UTF16LE" => Self::Utf16 { big_endian: false, mark: false },
            _ => {
                return Err(Fault::input(format!("the character set '{name}' is not supported"))
                    .advise("use UTF-8, UTF-16, UTF-16BE, UTF-16LE, ISO-8859-1 or US-ASCII"));
            }
        })
    }

    fn encode(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::Utf8 => out.extend_from_slice(text.as_bytes()),
            Self::UpTo(last) => {
                out.extend(text.chars().map(|letter| if letter <= char::from(last) { letter as u8 } else { b'?' }));
            }
            Self::Utf16 { big_endian, mark } => {
                let units = (mark && !text.is_empty()).then_some(0xFEFF_u16).into_iter().chain(text.encode_utf16());
                out.extend(units.flat_map(|unit| if big_endian { unit.to_be_bytes() } else { unit.to_le_bytes() }));
            }
        }
    }

    fn decode(self, bytes: &[u8], out: &mut String) {
        const UNKNOWN: char = char::REPLACEMENT_CHARACTER;
        match self {
            Self::Utf8 => out.push_str(&String::from_utf8_lossy(bytes)),
            Self::UpTo(last) => {
                out.extend(bytes.iter().map(|byte| if *byte <= last { char::from(*byte) } else { UNKNOWN }))
            }
            Self::Utf16 { big_endian, mark } => {
                let (big_endian, bytes) = match bytes {
                    [0xFE, 0xFF, rest @ ..] if mark => (true, rest),
                    [0xFF, 0xFE, rest @ ..] if mark => (false, rest),
                    _ => (big_endian, bytes),
                };
                let (pairs, odd) = bytes.as_chunks::<2>();
                let units = pairs
                    .iter()
                    .map(|pair| if big_endian { u16::from_be_bytes(*pair) } else { u16::from_le_bytes(*pair) });
                out.extend(char::decode_utf16(units).map(|letter| letter.unwrap_or(UNKNOWN)));
                out.extend(odd.iter().map(|_| UNKNOWN));
            }
        }
    }
}

fn with_charset(call: Call, result: TypeKind) -> Result<Expr, TypeError> {
    check_pattern(&call, 1, Charset::named).map(|()| call.returning(result))
}

fn encode(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut charsets = Prepared::new(site, 1, Charset::named);
    with_operands(move |operands, rows| {
        let (texts, names) = (operands[0].texts(), operands[1].texts());
        map_bytes(operands, rows, |row, out| {
            charsets.require(names.at(row))?.encode(texts.at(row), out);
            Ok(true)
        })
    })
}

fn decode(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut charsets = Prepared::new(site, 1, Charset::named);
    with_operands(move |operands, rows| {
        let names = operands[1].texts();
        map_texts(operands, rows, |row, out| {
            charsets.require(names.at(row))?.decode(operands[0].bytes(row), out);
            Ok(true)
        })
    })
}
