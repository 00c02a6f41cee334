use super::*;
use crate::decimal::Shape;

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn reals_print_as_in_java() {
    let doubles = "0.0 -0.0 0.001 9.99E-4 1.0E-5 -1234567.875 9999999.0 1.0E7 1.00000002E7 1.2E15 1.5E300 4.9E-324 \
        NaN -Infinity";
    for text in doubles.split(' ') {
        assert_eq!(written(|out| write_double(out, parse_double(text).unwrap())), text);
    }
    for text in ["0.1", "0.001", "1.0E-4", "-1234567.9", "1.0E7", "3.4E38", "1.4E-45"] {
        assert_eq!(written(|out| write_float(out, parse_float(text).unwrap())), text);
    }
    assert_eq!(["inf", "nan", "", " 1.5d "].map(parse_double), [None, None, None, Some(1.5)]);
}

#[test]
fn integers_drop_a_fraction_but_refuse_an_exponent() {
    let texts = [" -7 ", "+3.75", ".5", "1e3", "", "-", "9223372036854775808"];
    assert_eq!(texts.map(parse_integer), [Some(-7), Some(3), Some(0), None, None, None, None]);
}

#[test]
fn decimals_round_and_tell_overflow_from_nonsense() {
    for (text, expected) in [
        ("3.755", "3.76"),
        ("-.005", "-0.01"),
        ("5e-4", "0.00"),
        ("1.2E1", "12.00"),
        ("0e2000000000", "0.00"),
        ("1e2000000000", "NULL"),
        ("99.995", "NULL"),
        (".", "bad"),
        ("1e", "bad"),
    ] {
        let shown = match parse_decimal(text, Shape { precision: 4, scale: 2 }) {
            Some(Some(value)) => written(|out| write_decimal(out, value, 2)),
            Some(None) => "NULL".into(),
            None => "bad".into(),
        };
        assert_eq!(shown, expected, "{text}");
    }
}

#[test]
fn times_are_read_loosely_and_written_to_their_precision() {
    let timestamp = |text| parse_timestamp(text).map(|moment| written(|out| write_timestamp(out, moment, 4)));
    assert_eq!(timestamp("1969-3-5 6:07:08.98765").as_deref(), Some("1969-03-05 06:07:08.9876"));
    assert_eq!(timestamp("0001-01-01").as_deref(), Some("0001-01-01 00:00:00.0000"));
    assert_eq!(["2024-03-05T06:07:08", "2024-13-01", "2024"].map(timestamp), [None, None, None]);
    let time = |text| written(|out| write_time(out, parse_time(text).unwrap().into(), 3));
    assert_eq!(["6:07", "12:00:00.040", "23:59:59.7891"].map(time), ["06:07:00.0", "12:00:00.04", "23:59:59.789"]);
    assert_eq!(["1970-1-2 x", "2023-02-29"].map(parse_date), [Some(1), None]);
}
