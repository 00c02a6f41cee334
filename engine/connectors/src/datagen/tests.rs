use fuseline_expr::TypeKind;
use fuseline_plan::Source;

use super::{Pace, RowNumbers};
use crate::testing::{self, array, map, read_all, row};

fn source(kind: TypeKind, options: &[(&str, &str)]) -> Source {
    let required = [("connector", "datagen"), ("rows-per-second", "9223372036854775807")];
    testing::source(testing::table(&[("x", kind)], &[&required, options].concat()))
}

fn sequence(kind: TypeKind, start: &str, end: &str) -> Source {
    source(kind, &[("fields.x.kind", "sequence"), ("fields.x.start", start), ("fields.x.end", end)])
}

/// Checks the set of values that come in 300 rows.
#[track_caller]
fn check_values(kind: TypeKind, options: &[(&str, &str)], expected: &[&str]) {
    let mut rows = read_all(&source(kind, &[options, &[("number-of-rows", "300")]].concat()), 2).unwrap();
    assert_eq!(rows.len(), 300);
    rows.sort();
    rows.dedup();
    assert_eq!(rows, expected);
}

#[test]
fn subtasks_take_turns_at_a_sequence() {
    assert_eq!(read_all(&sequence(TypeKind::Int, "-1", "3"), 2).unwrap(), ["-1", "1", "3", "0", "2"]);
    assert_eq!(read_all(&sequence(TypeKind::Decimal { precision: 2, scale: 1 }, "9", "9"), 3).unwrap(), ["9.0"]);
    let last = i64::MAX.to_string();
    assert_eq!(read_all(&sequence(TypeKind::STRING, &last, &last), 1).unwrap(), [last]);
}

#[test]
fn a_sequence_resumes_from_any_position() {
    let source = sequence(TypeKind::BigInt, "1", "9");
    let split = crate::splits(&source, 2).unwrap().concat().remove(0);
    assert_eq!(testing::read_with_restarts(&source, split), ["1", "3", "5", "7", "9"]);
}

#[test]
fn random_values_keep_to_their_options() {
    let ends = [("fields.x.min", "1"), ("fields.x.max", "2")];
    check_values(TypeKind::TinyInt, &[ends[0], ends[1], ("fields.x.null-rate", "0.4")], &["1", "2", "NULL"]);
    check_values(TypeKind::Decimal { precision: 3, scale: 0 }, &ends, &["1", "2"]);
    check_values(TypeKind::Double, &[("fields.x.min", "2"), ends[1]], &["2.0"]);
    check_values(TypeKind::STRING, &[("fields.x.length", "0")], &[""]);
    let nested = row(&[("a", array(TypeKind::Int))]);
    check_values(nested, &[("fields.x.a.length", "2"), ("fields.x.a.element.null-rate", "1")], &["([NULL, NULL])"]);
    let one_key = [("fields.x.key.min", "7"), ("fields.x.key.max", "7")];
    check_values(map(TypeKind::Int, TypeKind::Boolean), &one_key, &["{7=FALSE}", "{7=TRUE}"]);
}

#[test]
fn every_type_has_values() {
    let times = [TypeKind::Date, TypeKind::Time(0), TypeKind::Timestamp(9), TypeKind::TimestampLtz(3)];
    let others = [TypeKind::Float, TypeKind::Char(20), TypeKind::BYTES, TypeKind::IntervalDayTime];
    for kind in times.into_iter().chain(others) {
        let rows = read_all(&source(TypeKind::Multiset(Box::new(kind.nullable())), &[("number-of-rows", "4")]), 1);
        assert!(rows.unwrap().iter().all(|row| row.ends_with("=1}") && !row.contains("NULL")));
    }
}

#[test]
fn the_rate_is_that_of_all_splits_together() {
    let rows_by = |next, seconds: u32| {
        let mut pace = Pace::new(10, RowNumbers { next, step: 4, end: u64::MAX });
        (0..seconds * 100).map(|tick| pace.take(f64::from(tick) / 100.0, 1_000)).sum::<u64>()
    };
    assert_eq!((0..4).map(|next| rows_by(next, 3)).sum::<u64>(), 30);
}
