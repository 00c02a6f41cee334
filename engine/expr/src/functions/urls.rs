//! URLs and IPv4 addresses.

use std::fmt::Write;
use std::net::Ipv4Addr;

use arrow::array::ArrayRef;
use arrow::datatypes::Int64Type;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Operand;
use super::declare::Parameter::{Integer, Text};
use super::declare::{Function, function};
use super::encodings::hex_byte;
use super::operand::map_numbers;
use super::output::{map_parts, map_texts};
use crate::{Result, TypeKind};

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("PARSE_URL(url, part[, key])", &[Text], PARSE_URL)
            .example("PARSE_URL('https://shop.example/find?q=tea&page=2', 'QUERY', 'q')", "tea")
            .returns_nullable(TypeKind::STRING)
            .kernel(parse),
        function("URL_ENCODE(text)", &[Text], "As a form encodes it: `+` for a space, and `%` before other bytes.")
            .example("URL_ENCODE('thé & tea')", "th%C3%A9+%26+tea")
            .kernel(encode),
        function("URL_DECODE(text)", &[Text], "The reverse; NULL if a `%` lacks its two digits.")
            .example("URL_DECODE('50%25+off')", "50% off")
            .returns_nullable(TypeKind::STRING)
            .kernel(decode),
        function("INET_ATON(address)", &[Text], "An IPv4 address as a number, or NULL. `127.1` is `127.0.0.1`.")
            .example("INET_ATON('10.0.0.1')", "167772161")
            .returns_nullable(TypeKind::BigInt)
            .kernel(|operands, rows| {
                let texts = operands[0].texts();
                map_numbers::<Int64Type>(operands, rows, |row| Ok(address_number(texts.at(row))))
            }),
        function("INET_NTOA(number)", &[Integer], "The reverse; NULL outside 32 bits.")
            .example("INET_NTOA(167772161)", "10.0.0.1")
            .returns_nullable(TypeKind::STRING)
            .kernel(|operands, rows| {
                let numbers = operands[0].integers();
                map_texts(operands, rows, |row, out| {
                    Ok(u32::try_from(numbers.at(row)).is_ok_and(|bits| write!(out, "{}", Ipv4Addr::from(bits)).is_ok()))
                })
            }),
    ]
}

const PARSE_URL: &str = "`PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `FILE`, `PATH`, `QUERY` or `REF`; or one value of the \
    query. NULL unless the protocol is http, https, ftp, file, mailto or jar.";

/// Those that Java knows.
const PROTOCOLS: [&str; 6] = ["http", "https", "ftp", "file", "mailto", "jar"];

fn cut(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Splits a URL as `java.net.URL` does, which checks next to nothing.
fn part_of<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    let (protocol, rest) = url.trim_matches(|letter| letter <= ' ').split_once(':')?;
    let protocol = PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(protocol))?;
    let (rest, reference) = cut(rest, '#');
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (Some(authority), file)
        }
        None => (None, rest),
    };
    let (user, address) = match cut(authority.unwrap_or_default(), '@') {
        (address, None) => (None, address),
        (_, Some(address)) if address.contains('@') => (None, ""),
        (user, Some(address)) => (Some(user), address),
    };
    let host_end = if address.starts_with('[') { address.find(']')? + 1 } else { cut(address, ':').0.len() };
    let (host, port) = address.split_at(host_end);
    if !matches!(port, "" | ":") {
        port.strip_prefix(':')?.parse::<i32>().ok().filter(|port| *port >= -1)?;
    }
    match part {
        "PROTOCOL" => Some(protocol),
        "AUTHORITY" => authority,
        "USERINFO" => user,
        "HOST" => Some(host),
        "FILE" => Some(file),
        "PATH" => Some(cut(file, '?').0),
        "QUERY" => cut(file, '?').1,
        "REF" => reference,
        _ => None,
    }
}

fn parse(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (parts, keys) = (operands[1].texts(), operands.get(2).map(Operand::texts));
    map_parts(operands, rows, |row, url| {
        let found = part_of(url, parts.at(row));
        let Some(key) = keys.map(|keys| keys.at(row)) else { return Ok(found) };
        let query = found.filter(|_| parts.at(row) == "QUERY");
        Ok(query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))))
    })
}

fn encode(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'*').remove(b'-').remove(b'.').remove(b'_');
    let texts = operands[0].texts();
    map_texts(operands, rows, |row, out| {
        out.extend(utf8_percent_encode(texts.at(row), ESCAPED).map(|piece| if piece == "%20" { "+" } else { piece }));
        Ok(true)
    })
}

fn decode(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, mut decoded) = (operands[0].texts(), Vec::new());
    map_texts(operands, rows, |row, out| {
        decoded.clear();
        let mut rest = texts.at(row).as_bytes();
        while let Some((first, after)) = rest.split_first() {
            let (byte, length) = match first {
                b'%' => (hex_byte(after), 3),
                b'+' => (Some(b' '), 1),
                other => (Some(*other), 1),
            };
            let Some(byte) = byte else { return Ok(false) };
            decoded.push(byte);
            rest = &rest[length..];
        }
        out.push_str(&String::from_utf8_lossy(&decoded));
        Ok(true)
    })
}

/// In a short address, the last number is the last byte and zeros come before it.
fn address_number(text: &str) -> Option<i64> {
    let (mut bytes, mut count) = ([0_u8; 4], 0);
    for number in text.split('.') {
        *bytes.get_mut(count)? = number.parse().ok().filter(|_| !number.starts_with('+'))?;
        count += 1;
    }
    bytes.swap(count - 1, 3);
    Some(u32::from_be_bytes(bytes).into())
}
