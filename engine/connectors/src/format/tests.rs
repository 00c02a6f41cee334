//! What holds for every format: lines, encodings, limits and scalars.

use std::time::Duration;

use arrow::array::AsArray;
use fuseline_expr::TypeKind;

use super::MAX_RECORD_BYTES;
use super::testing::{Case, stream};
use crate::Read;

fn lines(options: &[(&str, &str)]) -> Case {
    Case::new("raw", &[("line", TypeKind::STRING)], options)
}

#[test]
fn byte_order_marks_and_line_ends_are_not_data() {
    lines(&[]).check("\u{feff}a\r\n\nlonger than twelve é", &["a", "", "longer than twelve é"]);
    lines(&[]).check("", &[]);
    lines(&[]).check("\u{feff}", &[]);
    Case::new("csv", &[("n", TypeKind::Int)], &[]).check("\u{feff}1\r\n\r\n\n2", &["1", "2"]);
    Case::new("json", &[("n", TypeKind::Int)], &[]).check("\u{feff}{\"n\":1}\r\n \r\n\n{\"n\":2}", &["1", "2"]);
}

#[test]
fn bytes_that_are_not_utf8_spoil_only_their_record() {
    let input = b"a\ncaf\xe9\nb\n";
    lines(&[]).check_fault(input, &["input, line 2: the byte 0xE9 after 'caf' is not UTF-8", "iconv"]);
    assert_eq!(lines(&[("raw.ignore-parse-errors", "true")]).check(input, &["a", "b"]).rows, 1);
    Case::new("raw", &[("line", TypeKind::BYTES)], &[]).check(input, &["x'61'", "x'636166e9'", "x'62'"]);
}

#[test]
fn other_encodings_are_named() {
    lines(&[]).check_fault(b"\xff\xfea\0\n\0", &["UTF-16"]);
    lines(&[("raw.ignore-parse-errors", "true")]).check_fault(b"\x1f\x8b\x08\n", &["gzip"]);
}

#[test]
fn a_record_may_reach_the_limit_but_not_pass_it() {
    let case = lines(&[]);
    let read = |length| {
        let input = [&b"first\n"[..], &vec![b'x'; length], b"\nlast\n"].concat();
        case.run(stream(case.decoder(), &input, 1 << 20, 10)).map(|(rows, _)| rows.len())
    };
    assert_eq!(read(MAX_RECORD_BYTES - 1), Ok(3));
    assert_eq!(
        read(MAX_RECORD_BYTES).unwrap_err().message,
        "input, line 2: a record is longer than the limit of 16 MiB"
    );
}

#[test]
fn a_buffer_is_used_again_once_its_chunk_is_gone() {
    let input = "a line that is too long to lie in its view\n".repeat(100);
    let mut stream = stream(lines(&[]).decoder(), input.as_bytes(), 256, 100);
    let mut buffers = std::collections::HashSet::new();
    // Holding memory of the same size keeps the allocator from giving out one address by chance.
    let mut held = Vec::new();
    while let Read::Rows(chunk) = stream.read(Duration::from_secs(9)).unwrap() {
        buffers.insert(chunk.columns[0].as_string_view().data_buffers()[0].as_ptr());
        drop(chunk);
        held.push(vec![0_u8; 256]);
    }
    assert_eq!((buffers.len(), held.len() > 10), (1, true));
}

#[test]
fn scalars_are_read_exactly_or_refused() {
    let decimal = TypeKind::Decimal { precision: 4, scale: 2 };
    let cases = [
        (TypeKind::TinyInt, " -128 ", Ok("-128")),
        (TypeKind::TinyInt, "128", Err("out of range")),
        (TypeKind::BigInt, "-9223372036854775808", Ok("-9223372036854775808")),
        (TypeKind::BigInt, "9223372036854775808", Err("out of range")),
        (TypeKind::Int, "1.5", Err("DOUBLE or DECIMAL")),
        (TypeKind::Boolean, "TRUE", Ok("TRUE")),
        (TypeKind::Boolean, "yes", Err("true or false")),
        (TypeKind::Float, "-Infinity", Ok("-Infinity")),
        (TypeKind::Float, "1e39", Err("out of range")),
        (decimal.clone(), "1.005", Ok("1.01")),
        (decimal, "100", Err("out of range")),
        (TypeKind::Date, "2024-2-9", Ok("2024-02-09")),
        (TypeKind::Date, "2023-02-29", Err("DATE")),
        (TypeKind::Date, "2024", Err("DATE")),
        (TypeKind::Time(1), "03:04:05.67", Ok("03:04:05.6")),
        (TypeKind::Timestamp(3), "1969-12-31 23:59:59.9999", Ok("1969-12-31 23:59:59.999")),
        (TypeKind::Timestamp(0), "2024-01-02 03:04", Ok("2024-01-02 03:04:00")),
        (TypeKind::Timestamp(9), "2024-01-02 03:04:05.000000006", Ok("2024-01-02 03:04:05.000000006")),
        (TypeKind::Timestamp(9), "9999-01-02 03:04:05", Err("precision of 6 or less")),
        (TypeKind::Timestamp(3), "2024-01-02 24:00:00", Err("TIMESTAMP")),
        (TypeKind::Timestamp(3), "1700000000000", Err("TO_TIMESTAMP_LTZ")),
        (TypeKind::TimestampLtz(0), "2024-01-02 03:04:05+01:00", Ok("2024-01-02 02:04:05")),
        (TypeKind::TimestampLtz(0), "2024-01-02 03:04:05", Err("00.5Z")),
        (TypeKind::BYTES, "QUL/", Ok("x'4142ff'")),
        (TypeKind::Int, "\u{1b}[2J", Err("'\\u{1b}[2J'")),
    ];
    for (kind, text, expected) in cases {
        let case = Case::new("csv", &[("id", TypeKind::Int), ("x", kind)], &[]);
        match expected {
            Ok(shown) => drop(case.check(format!("1,{text}"), &[&format!("1|{shown}")])),
            Err(part) => case.check_fault(format!("1,{text}"), &["column `x`", part]),
        }
    }
}

#[test]
fn a_not_null_column_never_holds_null() {
    for (format, input) in [("csv", "1\nx\n2"), ("json", "{\"n\":1}\n{}\n{\"n\":2}")] {
        let option = format!("{format}.ignore-parse-errors");
        let mut source = Case::new(format, &[("n", TypeKind::Int)], &[(&option, "true")]).source;
        source.table.columns[0].ty.nullable = false;
        let skipped = Case::of(source).check(input, &["1", "2"]);
        assert_eq!((skipped.rows, skipped.fields), (1, 0));
    }
}
