//! Calls are written `NAME|argument|...`. Each runs on constants, and again with its first argument
//! in a sliced column, beside a NULL.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use expect_test::expect_file;

use super::{bind, reference};
use crate::{Chunk, Context, Evaluator, Expr, TypeKind, Value, Zone, build, fold, text};

fn argument(written: &str) -> Expr {
    let typed = |prefix, kind| written.strip_prefix(prefix).map(|text| build::typed_literal(kind, text).unwrap());
    let expr = match written {
        "NULL" => Expr::literal(Value::Null, TypeKind::Null),
        _ if written.starts_with('\'') => build::string(&written[1..written.len() - 1]).unwrap(),
        _ if written.starts_with('[') => {
            call(&format!("ARRAY|{}", written.trim_matches(['[', ']']).replace(',', "|"))).unwrap()
        }
        _ if written.starts_with('-') => build::negate(argument(&written[1..])).unwrap(),
        _ => typed("TS ", TypeKind::Timestamp(3))
            .or_else(|| typed("DATE ", TypeKind::Date))
            .unwrap_or_else(|| build::number(written).unwrap()),
    };
    fold(expr, &Context::default())
}

fn call(written: &str) -> Result<Expr, String> {
    let mut parts = written.split('|');
    bind(parts.next().unwrap(), parts.map(argument).collect()).map_err(|error| error.message)
}

fn last_row(expr: &Expr, chunk: &Chunk) -> Result<String, String> {
    let array = Evaluator::new(expr, &Context::default()).unwrap().evaluate(chunk).map_err(|fault| fault.message)?;
    array.to_data().validate_full().unwrap();
    assert_eq!((array.len(), array.data_type()), (chunk.rows, &expr.ty.arrow()));
    if array.is_null(chunk.rows - 1) {
        assert!(expr.ty.nullable);
        return Ok("NULL".to_owned());
    }
    let mut out = Vec::new();
    text::write_value(&mut out, &array, chunk.rows - 1, &expr.ty, &Zone::utc());
    Ok(String::from_utf8(out).unwrap())
}

fn on_column(written: &str) -> Result<String, String> {
    let mut parts = written.split('|');
    let name = parts.next().unwrap();
    let mut arguments: Vec<_> = parts.map(argument).collect();
    let at = usize::from(name.starts_with("TIMESTAMP"));
    let (value, ty) = (arguments[at].as_literal().unwrap().clone(), arguments[at].ty.clone().with_nullable(true));
    let column = Value::to_array(&[value.clone(), Value::Null, value], &ty).slice(1, 2);
    arguments[at] = Expr::column(0, ty);
    last_row(&bind(name, arguments).unwrap(), &Chunk::new(vec![column], 2))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (written, expected) in cases {
        let expected = Ok(expected.to_string());
        assert_eq!(last_row(&call(written).unwrap(), &Chunk::new(Vec::new(), 3)), expected, "{written}");
        assert_eq!(on_column(written), expected, "{written}, on a column");
    }
}

#[test]
fn strings_count_characters_and_survive_extreme_positions() {
    check(&[
        ("SUBSTRING|'東京タワーと通天閣と札幌'|3|7", "タワーと通天閣"),
        ("SUBSTRING|'a string that is not inline'|-20", "g that is not inline"),
        ("SUBSTRING|'abc'|-5", ""),
        ("SUBSTRING|'abc'|0|9223372036854775807", "abc"),
        ("SUBSTRING|'abc'|1|-1", "NULL"),
        ("RIGHT|'çà et là'|2", "là"),
        ("LEFT|'abc'|-1", ""),
        ("POSITION|'à'|'çà et là'|3", "8"),
        ("OVERLAY|'abcdef'|'X'|2|0", "aX"),
        ("OVERLAY|'abcdef'|'X'|7", "abcdef"),
        ("REPLACE|'aé'|''|'-'", "-a-é-"),
        ("LPAD|'東京'|5|'xy'", "xyx東京"),
        ("RPAD|'abc'|2|''", "NULL"),
        ("REPEAT|''|9223372036854775807", ""),
        ("CONCAT_WS|'-'|NULL|''|'b'", "-b"),
        ("LOWER|'ΟΔΟΣ'", "οδος"),
        ("SPLIT|'né,,a part that is not inline,'|','", "[né, , a part that is not inline, ]"),
        ("SPLIT|'aé'|''", "[a, é]"),
        ("SPLIT_INDEX|'a,b'|44|1", "b"),
        ("SPLIT_INDEX|'a--b'|'--'|2", "NULL"),
        ("SPLIT_INDEX|''|','|0", "NULL"),
        ("SPLIT_INDEX|'one,two,três,four,'|','|2", "três"),
        ("SPLIT_INDEX|'one,two,'|','|2", ""),
        ("LOWER|'@AZ[`az{ 0_M'", "@az[`az{ 0_m"),
        ("UPPER|'@AZ[`az{ 0_m'", "@AZ[`AZ{ 0_M"),
    ]);
}

#[test]
fn patterns_follow_sql_and_java() {
    check(&[
        (r"LIKE|'a\bc'|'a\_c'", "TRUE"),
        ("LIKE|'abc'|'a.c'", "FALSE"),
        ("LIKE|'a\nb'|'a_b'", "TRUE"),
        ("LIKE|''|'%'", "TRUE"),
        ("LIKE|'100%'|'%!%'|'!'", "TRUE"),
        ("SIMILAR|'a1'|'[[:ALPHA:]][^_]'", "TRUE"),
        (r"REGEXP|'é٣'|'[\w\d]'", "FALSE"),
        (r"REGEXP|'a.b'|'\Q.\E\p{Alpha}'", "TRUE"),
        ("REGEXP|'aaa'|'a++a'", "FALSE"),
        (r"REGEXP_EXTRACT|'age=31'|'(?<=age=)(\d)'|1", "3"),
        ("REGEXP_EXTRACT|'a'|'(a)'|5", "NULL"),
        ("REGEXP_REPLACE|'abé'|'b*'|'$0'", "$0a$0$0é$0"),
    ]);
}

#[test]
fn numbers_round_as_they_print() {
    check(&[
        ("ROUND|1.005e0|2", "1.01"),
        ("ROUND|-0.001e0|1", "0.0"),
        ("ROUND|1250e0|-2", "1300.0"),
        ("ROUND|1e300|400", "1.0E300"),
        ("TRUNCATE|0.29e0|2", "0.29"),
        ("ROUND|999.995|2", "1000.00"),
        ("ROUND|-15.5|-1", "-20"),
        ("ROUND|255|-9999999999", "0"),
        ("FLOOR|-12.345", "-13"),
        ("CEIL|0.001", "1"),
        ("ABS|-0e0", "0.0"),
        ("SIGN|-12.345", "-1.000"),
        ("GREATEST|1|2.5|2|0", "2.5"),
        ("LEAST|1|NULL|2", "NULL"),
        ("NULLIF|1|2.0", "1"),
    ]);
}

#[test]
fn times_are_written_read_and_rounded() {
    check(&[
        ("DATE_FORMAT|TS 2024-12-30 01:02:03|'YYYY ww u e Q k K'", "2025 01 2024 2 4 1 1"),
        ("DATE_FORMAT|TS 1969-12-31 23:59:59.5|'hh 'o''clock' a, SS'", "11 o'clock PM, 50"),
        ("FROM_UNIXTIME|0|'u Z XXX S'", "4 +0000 Z 0"),
        ("TO_TIMESTAMP|'20240230130509'|'yyyyMMddHHmmss'", "2024-02-29 13:05:09.000"),
        ("TO_TIMESTAMP|'2024-2-3 1:2:3.25'", "2024-02-03 01:02:03.250"),
        ("TO_TIMESTAMP|'3 March 24, 12:10 AM'|'d MMMM yy, hh:mm a'", "2024-03-03 00:10:00.000"),
        ("TO_TIMESTAMP|'soon'", "NULL"),
        ("UNIX_TIMESTAMP|'2024-02-31 00:00:00'", "1709337600"),
        ("UNIX_TIMESTAMP|'2024-02-03 01:00 +0800'|'yyyy-MM-dd HH:mm X'", "1706893200"),
        ("TO_TIMESTAMP_LTZ|1234567|6", "1970-01-01 00:00:01.234567"),
        ("TO_TIMESTAMP_LTZ|9223372036854775807|0", "NULL"),
        ("TO_TIMESTAMP_LTZ|'2024-07-01'|'yyyy-MM-dd'|'Europe/Paris'", "2024-06-30 22:00:00.000"),
        ("FLOOR|TS 1969-12-31 23:59:59|'HOUR'", "1969-12-31 23:00:00"),
        ("FLOOR|DATE 1970-01-01|'WEEK'", "1969-12-28"),
        ("CEIL|DATE 2024-01-02|'QUARTER'", "2024-04-01"),
        ("TIMESTAMPADD|'HOUR'|1|DATE 2024-01-01", "2024-01-01 01:00:00.000000"),
        ("TIMESTAMPDIFF|'MONTH'|TS 2024-01-31 12:00:00|TS 2024-02-29 11:00:00", "0"),
        ("TIMESTAMPDIFF|'MONTH'|DATE 2024-03-15|DATE 2024-01-20", "-1"),
    ]);
}

#[test]
fn collections_are_built_and_searched() {
    check(&[
        ("MAP|'a'|1|'b'|2|'a'|3", "{b=2, a=3}"),
        ("ROW|1|[2,3.5]", "(1, [2.0, 3.5])"),
        ("ITEM|[5,6]|2", "6"),
        ("ITEM|[5,6]|3", "NULL"),
        ("ARRAY_CONTAINS|[5,NULL]|NULL", "TRUE"),
        ("ARRAY_CONTAINS|[5,6]|5.5", "FALSE"),
    ]);
}

#[test]
fn a_reused_date_is_the_one_that_would_be_written() {
    let context = Context { zone: Zone::parse("Asia/Kolkata").unwrap() };
    let time = Expr::column(0, TypeKind::TimestampLtz(3).not_null());
    let chunk =
        Chunk::new(vec![Arc::new(Int64Array::from_iter_values((-2_000..2_000).map(|n| n * 20_000 - 1)))], 4_000);
    for pattern in ["yyyy-MM-dd", "HH", "'a long text at' HH:mm", "ss"] {
        let expr = bind("DATE_FORMAT", vec![time.clone(), build::string(pattern).unwrap()]).unwrap();
        let mut evaluator = Evaluator::new(&expr, &context).unwrap();
        let together = evaluator.evaluate(&chunk).unwrap();
        for row in 0..chunk.rows {
            let alone = evaluator.evaluate(&chunk.slice(row, 1)).unwrap();
            assert_eq!(together.as_string_view().value(row), alone.as_string_view().value(0));
        }
    }
}

#[test]
fn nested_calls_do_not_multiply_their_arguments() {
    let nest = |inner, _| bind("ABS", vec![bind("NULLIF", vec![inner, argument("0")]).unwrap()]).unwrap();
    let expr = (0..20).fold(argument("-7"), nest);
    assert_eq!(last_row(&expr, &Chunk::new(Vec::new(), 1)), Ok("7".to_owned()));
}

#[test]
fn mistakes_and_explosions_are_named() {
    for (written, expected) in [
        ("UPER|'a'", "unknown function `UPER`"),
        ("UPPER|'a'|'b'", "UPPER takes 1 argument, but was given 2"),
        ("SUBSTRING|'a'", "SUBSTRING takes 2 to 3 arguments, but was given 1"),
        ("LEFT|'a'|'b'", "argument 2 of LEFT must be an integer, but is CHAR(1)"),
        ("REGEXP|'a'|'('", "bad pattern '('"),
        ("LIKE|'a'|'!a'|'!'", "bad pattern '!a'"),
        ("DATE_FORMAT|'2024-01-01'|'yyyyTHH'", "bad pattern 'yyyyTHH': `T` is not a supported field"),
        ("ITEM|[1]|0", "an ARRAY has no element 0"),
        ("REPEAT|'ab'|9223372036854775807", "the result of REPEAT would be longer than 64 MiB"),
        ("LPAD|'ab'|2000000000|'x'", "the result of LPAD would be longer than 64 MiB"),
        ("RAND_INTEGER|0", "the bound of RAND_INTEGER must be a positive INT"),
    ] {
        let message = call(written).and_then(|expr| last_row(&expr, &Chunk::new(Vec::new(), 1))).unwrap_err();
        assert!(message.starts_with(expected), "{written}: {message}");
    }
}

#[test]
fn the_reference_page_is_current() {
    expect_file!["../../../../docs/functions.md"].assert_eq(&reference());
}
