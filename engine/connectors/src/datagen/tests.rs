use std::time::Duration;

use fuseline_expr::TypeKind;
use fuseline_plan::Source;

use super::{Pace, RowNumbers};
use crate::split::Place;
use crate::testing::{self, array, map, read_all, row};
use crate::{Read, Split, SplitState, deal, open_split, splits};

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
    let split = splits(&source, 2).unwrap().concat().remove(0).split;
    assert_eq!(testing::read_with_restarts(&source, split), ["1", "3", "5", "7", "9"]);
}

#[test]
fn rescaling_keeps_each_row_and_the_rate_and_gives_every_subtask_a_share() {
    let source = sequence(TypeKind::BigInt, "0", "999");
    let (mut hands, mut rows) = (splits(&source, 2).unwrap(), Vec::new());
    for parallelism in [5, 1, 64, 3] {
        let mut read_some = |state: SplitState| {
            let mut reader = open_split(&source, &state.split, &testing::io(2)).unwrap();
            if let Read::Rows(chunk) = reader.read(Duration::from_secs(1)).unwrap() {
                rows.extend(testing::rows_of(&source, &chunk));
            }
            SplitState { split: reader.position(), watermark: Some(7) }
        };
        hands = deal(hands.concat().into_iter().map(&mut read_some).collect(), parallelism);
        assert!(hands.iter().all(|hand| hand.len() == 1 && hand[0].watermark == Some(7)));
        let share = |state: &SplitState| match &state.split.0 {
            Place::Generated(series) => series.iter().map(RowNumbers::share).sum(),
            _ => 0.0,
        };
        assert_eq!(hands.iter().flatten().map(share).sum::<f64>(), 1.0);
    }
    for state in hands.concat() {
        rows.extend(
            testing::drain(&source, &mut *open_split(&source, &state.split, &testing::io(9)).unwrap()).unwrap(),
        );
    }
    let mut numbers: Vec<i64> = rows.iter().map(|row| row.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, (0..1000).collect::<Vec<_>>());
}

#[test]
fn rows_that_a_rescale_brings_together_come_in_order_and_at_their_joint_rate() {
    let series = [(6, 2), (1, 4), (3, 4)].map(|(next, step)| RowNumbers { next, step, end: Some(10) });
    let saved = |(numbers, watermark)| SplitState { split: Split(Place::Generated(vec![numbers])), watermark };
    let joint = deal(series.into_iter().zip([Some(4), Some(-3), Some(0)]).map(saved).collect(), 1).concat().remove(0);
    assert_eq!(joint.watermark, Some(-3));
    let rows = testing::read_with_restarts(&sequence(TypeKind::Int, "0", "9"), joint.split);
    assert_eq!(rows, ["1", "3", "5", "6", "7", "8", "9"]);
    assert_eq!(Pace::new(10, &series).interval, 0.1);
}

#[test]
fn a_saved_split_ends_with_a_table_that_was_shortened() {
    let saved = splits(&sequence(TypeKind::Int, "1", "9"), 1).unwrap().concat().remove(0).split;
    assert_eq!(testing::read_with_restarts(&sequence(TypeKind::Int, "1", "2"), saved), ["1", "2"]);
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
        let mut pace = Pace::new(10, &[RowNumbers { next, step: 4, end: None }]);
        (0..seconds * 100).map(|tick| pace.take(f64::from(tick) / 100.0, 1_000)).sum::<u64>()
    };
    assert_eq!((0..4).map(|next| rows_by(next, 3)).sum::<u64>(), 30);
}
