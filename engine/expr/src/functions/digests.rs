//! Message digests, hash codes and random identifiers.

use std::hash::{BuildHasher, RandomState};

use arrow::array::ArrayRef;
use arrow::datatypes::Int32Type;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::declare::Parameter::{Any, Bytes, Integer, Text};
use super::declare::{Call, Function, Site, function};
use super::encodings::push_hex;
use super::operand::{map_numbers, with_operands};
use super::output::map_texts;
use super::{Kernel, Operand};
use crate::{Expr, Fault, Result, TypeError, TypeKind, Value};

const LOWER_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub(super) fn functions() -> Vec<Function> {
    vec![
        digest::<Md5>("MD5(value)", "The MD5 digest of a string or bytes, in hexadecimal digits.")
            .example("MD5('abc')", "900150983cd24fb0d6963f7d28e17f72"),
        digest::<Sha1>("SHA1(value)", "The SHA-1 digest.").example("LEFT(SHA1('abc'), 8)", "a9993e36"),
        digest::<Sha224>("SHA224(value)", "The SHA-224 digest.").example("LEFT(SHA224('abc'), 8)", "23097d22"),
        digest::<Sha256>("SHA256(value)", "The SHA-256 digest.").example("LEFT(SHA256('abc'), 8)", "ba7816bf"),
        digest::<Sha384>("SHA384(value)", "The SHA-384 digest.").example("LEFT(SHA384('abc'), 8)", "cb00753f"),
        digest::<Sha512>("SHA512(value)", "The SHA-512 digest.").example("LEFT(SHA512('abc'), 8)", "ddaf35a1"),
        function("SHA2(value, bits)", &[Bytes, Integer], "The digest of 224, 256, 384 or 512 bits.")
            .example("LEFT(SHA2('abc', 256), 8)", "ba7816bf")
            .typed(|call| {
                if let Some(Value::Int(bits)) = call.arguments[1].as_literal() {
                    sha2_of(*bits)?;
                }
                Ok(call.returning(TypeKind::Varchar(128)))
            })
            .fallible()
            .kernel(|operands, rows| {
                let bits = operands[1].integers();
                map_texts(operands, rows, |row, out| {
                    sha2_of(bits.at(row))?(operands[0].bytes(row), out);
                    Ok(true)
                })
            }),
        function("HASH_CODE(value)", &[Any], "Java's hash code of an integer, or that of a string without its sign.")
            .example("HASH_CODE('abc')", "96354")
            .typed(type_hash_code)
            .prepared(|site| Ok(Box::new(if site.arguments[0].ty.kind.is_text() { hash_text } else { hash_integer }))),
        function("UUID()", &[], "A random identifier of version 4.")
            .example("CHAR_LENGTH(UUID())", "36")
            .returns(TypeKind::Char(36))
            .volatile()
            .prepared(uuid),
    ]
}

fn write_digest<D: Digest>(bytes: &[u8], out: &mut String) {
    push_hex(out, &D::digest(bytes), LOWER_DIGITS);
}

fn digest<D: Digest>(usage: &'static str, summary: &'static str) -> Function {
    let digits = 2 * <D as Digest>::output_size() as u32;
    function(usage, &[Bytes], summary).returns(TypeKind::Char(digits)).kernel(|operands, rows| {
        map_texts(operands, rows, |row, out| {
            write_digest::<D>(operands[0].bytes(row), out);
            Ok(true)
        })
    })
}

fn sha2_of(bits: i64) -> Result<fn(&[u8], &mut String)> {
    match bits {
        224 => Ok(write_digest::<Sha224>),
        256 => Ok(write_digest::<Sha256>),
        384 => Ok(write_digest::<Sha384>),
        512 => Ok(write_digest::<Sha512>),
        _ => Err(Fault::input(format!("SHA2 has no digest of {bits} bits")).advise("use 224, 256, 384 or 512")),
    }
}

fn type_hash_code(call: Call) -> Result<Expr, TypeError> {
    Ok(match call.arguments[0].ty.kind {
        TypeKind::BigInt => call.returning(TypeKind::Int),
        ref kind if kind.is_integer() => {
            call.into_arguments().and_then(|[own]| crate::build::cast(own, TypeKind::Int))?
        }
        _ => call.fitted(&[Text])?.returning(TypeKind::Int),
    })
}

fn hash_text(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let texts = operands[0].texts();
    let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    map_numbers::<Int32Type>(operands, rows, |row| Ok(Some(texts.at(row).encode_utf16().fold(0, add).wrapping_abs())))
}

fn hash_integer(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let numbers = operands[0].integers();
    map_numbers::<Int32Type>(operands, rows, |row| Ok(Some((numbers.at(row) ^ (numbers.at(row) >> 32)) as i32)))
}

/// Hashes a count under a random key of 128 bits from the system, so that no two subtasks share a sequence.
fn uuid(_: &Site) -> Result<Box<dyn Kernel>> {
    let (key, mut count) = (RandomState::new(), 0_u64);
    with_operands(move |operands, rows| {
        map_texts(operands, rows, |_, out| {
            count += 2;
            let mut bytes = (u128::from(key.hash_one(count)) << 64 | u128::from(key.hash_one(count + 1))).to_be_bytes();
            (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x40, bytes[8] & 0x3F | 0x80);
            for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                out.extend((group.start > 0).then_some('-'));
                push_hex(out, &bytes[group], LOWER_DIGITS);
            }
            Ok(true)
        })
    })
}
