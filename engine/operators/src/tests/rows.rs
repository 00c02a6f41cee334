//! The operators that emit rows as they take them.

use fuseline_plan::{self as plan, RollingFunction};

use super::*;
use crate::rolling::Rolling;
use crate::unnest::Unnest;
use crate::watermark::AssignWatermarks;

fn naive_rolling(function: RollingFunction, so_far: &[&Row]) -> Row {
    use AggregateFunction::*;
    let value = |at: usize| match function {
        RollingFunction::MinBy => call(MinBy, &[at, NUMBER]),
        RollingFunction::MaxBy => call(MaxBy, &[at, NUMBER]),
        _ if at != NUMBER => call(FirstRow, &[at]),
        RollingFunction::Sum => call(Sum, &[at]),
        RollingFunction::Min => call(Min, &[at]),
        RollingFunction::Max => call(Max, &[at]),
    };
    (0..input().len()).map(|at| naive(&value(at), so_far)).collect()
}

#[test]
fn a_rolling_aggregate_emits_the_result_so_far_for_every_row() {
    use RollingFunction::*;
    for (seed, function) in (0..).zip([Sum, Min, Max, MinBy, MaxBy]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let plan = plan::Rolling { keys: vec![column(KEY)], function, column: NUMBER };
        let ids = || input().into_iter().map(|column| column.name).collect();
        let build =
            || Box::new(Rolling::new(&plan, &input(), ids(), &environment(8, false)).unwrap()) as Box<dyn Operator>;
        let mut subtasks = Subtasks::new(&build);
        let rows: Vec<_> = (0..100).map(|time| random_row(&mut random, time)).collect();
        for batch in rows.chunks(7) {
            feed(chunk(&input(), batch), &mut None::<Rolling>, &mut subtasks, &mut random);
        }
        let so_far = |at: usize| rows[..=at].iter().filter(|row| row[KEY] == rows[at][KEY]).collect::<Vec<_>>();
        let expected = (0..rows.len()).map(|at| naive_rolling(function, &so_far(at))).collect();
        assert_eq!(sorted(subtasks.output.rows(&input())), sorted(expected), "{function:?}");
    }
}

/// Unnests with ordinality, keeping rows without items. In `expected`, zero is NULL.
fn check_unnest(kind: TypeKind, collections: &[Value], expected: &[&[i64]]) {
    let input = fields(&[kind]);
    let collection = Expr::column(0, input[0].ty.clone());
    let plan = plan::Unnest { keep: Vec::new(), collection, spread: true, ordinality: true, outer: true };
    let rows: Vec<_> = collections.iter().map(|collection| vec![collection.clone()]).collect();
    let mut output = Collected::default();
    Unnest::new(&plan, &environment(2, false)).unwrap().process(chunk(&input, &rows), &mut output).unwrap();
    let rows = output.rows(&fields(&vec![TypeKind::Int; expected[0].len()]));
    let numbers = |row: &Row| row.iter().map(|value| rank(value).unwrap_or(0)).collect::<Vec<_>>();
    assert_eq!(rows.iter().map(numbers).collect::<Vec<_>>(), expected);
    assert!(output.chunks.iter().all(|chunk| chunk.rows <= 2));
}

#[test]
fn unnest_gives_every_item_in_pieces() {
    let int = || Box::new(TypeKind::Int.nullable());
    let pairs = Value::List([[7, 2], [8, 1]].map(|pair| Value::Row(pair.map(Value::Int).into())).into());
    let array = Value::List(vec![Value::Int(5), Value::Null]);
    check_unnest(TypeKind::Array(int()), &[Value::Null, array], &[&[0, 0], &[5, 1], &[0, 2]]);
    check_unnest(TypeKind::Array(int()), &[Value::List(Vec::new())], &[&[0, 0]]);
    check_unnest(TypeKind::Map(int(), int()), &[Value::Null, pairs.clone()], &[&[0, 0, 0], &[7, 2, 1], &[8, 1, 2]]);
    check_unnest(TypeKind::Multiset(int()), &[pairs], &[&[7, 1], &[7, 2], &[8, 3]]);
}

#[test]
fn the_watermark_stage_replaces_its_inputs_watermarks_and_survives_a_restore() {
    let plan = plan::Watermark { column: TIME, expr: column(TIME) };
    let [mut first, mut second] = [(); 2].map(|()| AssignWatermarks::new(&plan, &Context::default()).unwrap());
    let at = |time| chunk(&input(), &[random_row(&mut fastrand::Rng::with_seed(0), time)]);
    let mut output = Collected::default();
    first.process(at(9), &mut output).unwrap();
    first.advance(50, &mut output).unwrap();
    second.restore(&first.snapshot(fuseline_state::Extent::Full).unwrap().tables).unwrap();
    second.process(at(3), &mut output).unwrap();
    second.advance(i64::MAX, &mut output).unwrap();
    assert_eq!(output.watermarks, [9, 9, i64::MAX]);
    assert_eq!(output.chunks[1].watermarks, Some(vec![9].into()));
}
