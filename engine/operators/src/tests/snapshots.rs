use fuseline_expr::AggregateFunction::{Avg, Count, FirstRow, Max, MaxBy, Min, Sum};
use fuseline_state::{Extent, StateTable};

use super::*;
use crate::aggregate::Aggregate;

fn aggregate(calls: &[AggregateCall], input_updates: bool) -> Aggregate {
    Aggregate::new(&grouping(&input(), calls, Phase::Whole, input_updates), &environment(64, true)).unwrap()
}

/// Gives rows of one key to an operator, and gives its last result.
fn feed_numbers(operator: &mut Aggregate, calls: &[AggregateCall], kind: RowKind, numbers: &[i64]) -> Option<Row> {
    let row = |number: &i64| {
        vec![Value::Text("k".into()), Value::Int(*number), Value::Text("t".into()), Value::Bool(true), Value::Int(0)]
    };
    let rows: Vec<_> = numbers.iter().map(row).collect();
    let kinds = kind.retracts().then(|| vec![kind as u8; rows.len()].into());
    let mut output = Collected::default();
    operator.process(Chunk { kinds, ..chunk(&input(), &rows) }, &mut output).unwrap();
    output.rows(&result_fields(calls)).pop().map(|row| row[1..].to_vec())
}

fn distinct(call: AggregateCall) -> AggregateCall {
    AggregateCall { distinct: true, ..call }
}

#[test]
fn an_added_call_counts_only_later_rows_even_where_it_could_share_a_cell() {
    let before = [call(Count, &[NUMBER]), call(Max, &[NUMBER]), distinct(call(Sum, &[NUMBER]))];
    let mut operator = aggregate(&before, false);
    feed_numbers(&mut operator, &before, RowKind::Insert, &[100, 200]);

    let added = [call(Avg, &[NUMBER]), call(Count, &[]), distinct(call(Count, &[NUMBER])), call(FirstRow, &[NUMBER])];
    let after = [&added[..], &before[..1]].concat();
    for (number, expected) in [(4, [4, 1, 1, 4, 3]), (8, [6, 2, 2, 4, 4])] {
        let tables = operator.snapshot(Extent::Full).unwrap().tables;
        operator = aggregate(&after, false);
        operator.restore(&tables).unwrap();
        assert_eq!(feed_numbers(&mut operator, &after, RowKind::Insert, &[number]).unwrap(), expected.map(Value::Int));
    }
}

#[test]
fn a_delta_has_only_the_values_that_changed_in_a_large_group() {
    let calls = [distinct(call(Count, &[NUMBER])), call(Min, &[NUMBER])];
    let mut operator = aggregate(&calls, true);
    feed_numbers(&mut operator, &calls, RowKind::Insert, &(0..1_000).collect::<Vec<_>>());
    assert_eq!(operator.snapshot(Extent::Changes).unwrap().extent, Extent::Full);
    feed_numbers(&mut operator, &calls, RowKind::Insert, &[5, 2_000, 3_000]);
    feed_numbers(&mut operator, &calls, RowKind::Delete, &[7, 3_000]);
    let delta = operator.snapshot(Extent::Changes).unwrap();
    let sizes: Vec<_> = delta.tables.iter().map(|table| (table.removes, table.rows)).collect();
    assert_eq!((sizes, delta.live_rows), (vec![(false, 1), (true, 1), (false, 2), (true, 1), (false, 2)], 2_001));
    assert!(operator.snapshot(Extent::Changes).unwrap().tables.is_empty());
}

#[test]
fn the_stored_columns_of_calls_never_change() {
    let calls = [
        call(Count, &[NUMBER]),
        call(Avg, &[NUMBER]),
        call(Min, &[NUMBER]),
        call(Max, &[TEXT]),
        call(FirstRow, &[FLAG]),
        call(MaxBy, &[TEXT, NUMBER]),
        distinct(call(Sum, &[NUMBER])),
    ];
    let (input, call_ids) = (input(), ["a", "b", "c", "d", "e", "f", "g"].map(String::from).into());
    let grouping = Grouping { call_ids, ..grouping(&input, &calls, Phase::Whole, false) };
    let mut operator = Aggregate::new(&grouping, &environment(8, false)).unwrap();
    feed_numbers(&mut operator, &calls, RowKind::Insert, &[7, 7]);
    let cell = |column: &arrow::array::ArrayRef| arrow::util::display::array_value_to_string(column, 0).unwrap();
    let show = |table: &StateTable| {
        let keys: Vec<_> = table.keys.iter().map(cell).collect();
        let values: Vec<_> = table.values.iter().map(|(name, column)| format!("{name}={}", cell(column))).collect();
        format!("{}({}) {}", table.name, keys.join(" "), values.join(" "))
    };
    assert_eq!(
        operator.snapshot(Extent::Full).unwrap().tables.iter().map(show).collect::<Vec<_>>(),
        ["groups(k) rows.0=2 a.0=2 b.0=14 b.1=2 c.0=7 d.0=t e.0=0 e.1=true f.0=7 f.1=0 f.2=t", "g(k 7) count=2"]
    );
}
