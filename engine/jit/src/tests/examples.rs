//! What random programs cannot show: known answers, notes, limits, and work that is not done.

use std::sync::Arc;

use expect_test::{Expect, expect};
use fuseline_expr::ArithmeticOp::{self, Add, Divide, Multiply};
use fuseline_expr::{Chunk, CompareOp, Expr, FaultKind, Type, TypeKind, Value, build, functions};
use fuseline_plan::Calc;

use super::{options, values};
use crate::{Accumulate, Pipeline, Update, UpdateOp};

fn input() -> [Type; 2] {
    [TypeKind::BigInt.nullable(), TypeKind::STRING.nullable()]
}

fn n() -> Expr {
    Expr::column(0, TypeKind::BigInt.nullable())
}

fn text() -> Expr {
    Expr::column(1, TypeKind::STRING.nullable())
}

fn number(value: i64) -> Expr {
    Expr::literal(Value::Int(value), TypeKind::BigInt)
}

fn apply(left: Expr, op: ArithmeticOp, right: Expr) -> Expr {
    build::arithmetic(op, left, right).unwrap()
}

fn is_not_zero(expr: Expr) -> Expr {
    build::compare(CompareOp::NotEqual, expr, number(0)).unwrap()
}

fn parsed() -> Expr {
    build::cast(text(), TypeKind::BigInt).unwrap()
}

fn select(projection: impl Into<Vec<Expr>>) -> Calc {
    Calc { filter: None, projection: projection.into() }
}

/// The row whose number is zero has a text that is no number.
fn chunk() -> Chunk {
    let numbers = [Value::Int(4), Value::Int(0), Value::Null, Value::Int(i64::MIN)];
    let texts = ["7", "x", "8", "9"].map(|text| Value::Text(text.into()));
    Chunk::new(vec![Value::to_array(&numbers, &input()[0]), Value::to_array(&texts, &input()[1])], 4)
}

fn compiled(calcs: &[Calc]) -> Chunk {
    let pipeline = Pipeline::new(&input(), &calcs.iter().collect::<Vec<_>>(), &options(true)).unwrap();
    pipeline.program.unwrap().run(&chunk(), None).unwrap().expect("no row fails")
}

#[track_caller]
fn check(calcs: &[Calc], expected: &[Option<i64>]) {
    let expected: Vec<_> = expected.iter().map(|value| value.map_or(Value::Null, Value::Int)).collect();
    assert_eq!(values(&compiled(calcs), &input()[..1]), [expected]);
}

#[test]
fn rows_that_are_ruled_out_do_not_fail() {
    let filtered = |expr| Calc { filter: Some(is_not_zero(n())), projection: vec![expr] };
    check(&[filtered(apply(number(8), Divide, n()))], &[Some(2), Some(0)]);
    check(&[filtered(parsed())], &[Some(7), Some(9)]);
    let case = build::case(vec![(is_not_zero(n()), parsed())], Some(number(-1))).unwrap();
    check(&[select([case])], &[Some(7), Some(-1), Some(-1), Some(9)]);
    let both = build::and(vec![is_not_zero(n()), is_not_zero(parsed())]).unwrap();
    check(&[Calc { filter: Some(both), projection: vec![n()] }], &[Some(4), Some(i64::MIN)]);
}

#[test]
fn the_least_integer_wraps_when_divided_by_minus_one() {
    check(&[select([apply(n(), Divide, number(-1))])], &[Some(-4), Some(0), None, Some(i64::MIN)]);
}

#[test]
fn fusing_does_not_repeat_expressions() {
    check(&vec![select([apply(n(), Add, n())]); 60], &[Some(1 << 62), Some(0), None, Some(0)]);
}

#[test]
fn a_run_beyond_the_size_limit_still_gives_its_answer() {
    let calcs = vec![select([apply(n(), Add, number(1))]); 1_000];
    check(&calcs, &[Some(1_004), Some(1_000), None, Some(i64::MIN + 1_000)]);
}

#[test]
fn a_random_value_is_drawn_once_for_each_row_and_call() {
    let rand = functions::bind("RAND", Vec::new()).unwrap();
    let drawn = |column| Expr::column(column, rand.ty.clone());
    let result = compiled(&[select([rand.clone(), rand.clone()]), select([drawn(0), drawn(0), drawn(1)])]);
    assert_eq!(&result.columns[0], &result.columns[1]);
    assert_ne!(&result.columns[0], &result.columns[2]);
}

#[test]
fn a_column_is_not_copied_unless_rows_are_dropped() {
    let calc = Calc { filter: Some(is_not_zero(number(1))), projection: vec![text(), apply(n(), Add, n())] };
    let before = chunk();
    let after = Pipeline::new(&input(), &[&calc], &options(true)).unwrap().run(before.clone()).unwrap();
    assert!(Arc::ptr_eq(&before.columns[1], &after.columns[0]));
}

#[test]
fn what_does_not_fit_the_plan_never_reaches_compiled_code() {
    let mut pipeline = Pipeline::new(&input(), &[&select([apply(n(), Add, n())])], &options(true)).unwrap();
    let swapped = Chunk::new(chunk().columns.into_iter().rev().collect(), 4);
    for misfit in [swapped, Chunk { rows: 5, ..chunk() }, Chunk::new(Vec::new(), 4)] {
        assert_eq!(pipeline.run(misfit).unwrap_err().kind, FaultKind::Internal);
    }
    let count = |word| [Update { op: UpdateOp::Count, argument: None, filter: None, word }];
    assert!(Accumulate::new(&input(), &count(1), 1, &options(true)).is_err());
    let mut accumulate = Accumulate::new(&input(), &count(0), 1, &options(true)).unwrap();
    for groups in [&[0, 0, 0, 2][..], &[0]] {
        assert_eq!(accumulate.run(&chunk(), groups, &mut [0; 2]).unwrap_err().kind, FaultKind::Internal);
    }
}

#[test]
fn updates_skip_nulls_and_subtract_retractions() {
    let update = |op, argument, filter, word| Update { op, argument, filter, word };
    let updates = [
        update(UpdateOp::Count, None, None, 0),
        update(UpdateOp::Count, Some(n()), None, 1),
        update(UpdateOp::Sum, Some(parsed()), Some(is_not_zero(n())), 2),
        update(UpdateOp::Max, Some(n()), None, 3),
    ];
    let chunk = Chunk { kinds: Some(vec![0, 0, 2, 3].into()), ..chunk() };
    for jit in [true, false] {
        let mut words = [0; 5];
        Accumulate::new(&input(), &updates, 5, &options(jit)).unwrap().run(&chunk, &[0; 4], &mut words).unwrap();
        assert_eq!(words.map(|word| word as i64), [2, 1, -2, 1, 4]);
    }
}

#[track_caller]
fn check_note(calc: Calc, jit: bool, expected: Expect) {
    let compilation = Pipeline::describe(&input(), &[&calc], &options(jit), true).remove(0);
    assert_eq!(compilation.ir.is_some(), compilation.compiled);
    assert_eq!(compilation.note.starts_with("compiled"), compilation.compiled);
    expected.assert_eq(&compilation.note);
}

#[test]
fn notes_say_what_is_compiled() {
    let upper = functions::bind("UPPER", vec![text()]).unwrap();
    let price = apply(build::number("0.908").unwrap(), Multiply, n());
    let long = (0..300).fold(n(), |sum, _| apply(sum, Add, n()));
    check_note(select([text(), number(1)]), true, expect!["compiled"]);
    check_note(select([price.clone()]), true, expect!["compiled"]);
    check_note(select([price.clone()]), false, expect!["pipeline.jit is false"]);
    check_note(select([text(), n()]), true, expect!["it only picks columns"]);
    check_note(select([upper.clone(), price]), true, expect!["compiled; UPPER runs in a vector kernel"]);
    check_note(
        select([upper, parsed()]),
        true,
        expect!["UPPER and the cast from STRING to BIGINT run in vector kernels"],
    );
    check_note(select([long]), true, expect!["an expression of over 500 nodes runs in a vector kernel"]);
}

#[test]
fn a_loop_with_hundreds_of_results_keeps_them_apart() {
    let result = compiled(&[select((0..600).map(|step| apply(n(), Add, number(step))).collect::<Vec<_>>())]);
    let firsts = result.columns.iter().map(|column| Value::at(column, 0, &n().ty));
    assert!(firsts.eq((4..604).map(Value::Int)));
}

#[test]
fn a_fault_quotes_its_expression() {
    let columns: Vec<_> =
        ["n", "text"].into_iter().zip(input()).map(|(name, ty)| fuseline_expr::Field::new(name, ty)).collect();
    let share = select([n(), apply(number(8), Divide, n())]);
    let parsing = Calc { filter: Some(is_not_zero(parsed())), projection: vec![n()] };
    for (calc, expected) in
        [(share, "8 / n: division by zero"), (parsing, "CAST(text AS BIGINT) <> 0: cannot cast 'x' to BIGINT")]
    {
        for jit in [true, false] {
            let pipeline = Pipeline::new(&input(), &[&calc], &options(jit)).unwrap();
            let mut pipeline = pipeline.quoting([(&calc, &columns[..])].into_iter());
            assert_eq!(pipeline.run(chunk()).unwrap_err().message, expected);
        }
    }
}
