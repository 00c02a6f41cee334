use super::*;
use crate::TypeKind::*;
use crate::{Field, MAX_DEPTH, STACK_BYTES};

#[test]
fn logic_has_three_values() {
    let mut table = Table::default();
    let (p, q) = (table.column(Boolean, "t|t|t|f|f|?t|?f"), table.column(Boolean, "t|f|?t|f|?f|f|t"));
    table.check(build::and(vec![p.clone(), q.clone()]).unwrap(), "TRUE|FALSE|NULL|FALSE|FALSE|FALSE|NULL");
    table.check(build::or(vec![p.clone(), q]).unwrap(), "TRUE|TRUE|TRUE|FALSE|NULL|NULL|TRUE");
    table.check(build::or(vec![null(), p.clone()]).unwrap(), "TRUE|TRUE|TRUE|NULL|NULL|NULL|NULL");
    table.check(build::is_truth(p, false).unwrap(), "FALSE|FALSE|FALSE|TRUE|TRUE|FALSE|FALSE");
}

#[test]
fn a_row_that_is_ruled_out_cannot_fail() {
    let mut table = Table::default();
    let (count, fallback) = (table.column(Int, "2|0|?0|12"), table.column(Int, "?0|7|?0|?0"));
    let (zero, share) = (apply(&count, "=", &number("0")), apply(&number("24"), "/", &count));
    let (nonzero, large) = (build::not(zero.clone()).unwrap(), apply(&share, ">", &number("5")));
    table.check(build::and(vec![nonzero.clone(), large.clone()]).unwrap(), "TRUE|FALSE|NULL|FALSE");
    table.check(build::or(vec![zero.clone(), large.clone()]).unwrap(), "TRUE|TRUE|NULL|FALSE");
    table.check(build::and(vec![null(), large.clone()]).unwrap(), "division by zero");
    table.check(build::coalesce(vec![fallback, share.clone(), number("-1")]).unwrap(), "12|7|-1|2");

    let inner = build::case(vec![(large, share)], Some(number("0.5"))).unwrap();
    table.check(build::case(vec![(nonzero, inner)], None).unwrap(), "12.0|NULL|NULL|0.5");
    let (never, failing) = (apply(&count, "<", &number("0")), apply(&number("1"), "/", &number("0")));
    table.check(build::case(vec![(never, failing)], Some(count)).unwrap(), "2|0|NULL|12");
}

#[test]
fn in_takes_constants_columns_and_null() {
    let mut table = Table::default();
    let (count, word) = (table.column(Int, "1|3|9999|?1"), table.column(TypeKind::STRING, "a|bb|a |?a"));
    let member = |input: &Expr, items| build::in_list(input.clone(), items).unwrap();
    table.check(member(&count, vec![number("1.0"), number("3.5")]), "TRUE|TRUE|FALSE|NULL");
    table.check(member(&count, vec![number("3"), null()]), "NULL|TRUE|NULL|NULL");
    table.check(member(&number("3"), vec![count.clone(), number("4")]), "FALSE|TRUE|FALSE|NULL");
    table.check(member(&word, vec![string("a"), string("bb")]), "TRUE|TRUE|FALSE|NULL");

    let values = || (2..10_002).map(|value| number(&value.to_string()));
    table.check(member(&count, values().collect()), "FALSE|TRUE|TRUE|NULL");
    let chain =
        values().map(|value| apply(&count, "=", &value)).reduce(|all, term| build::or(vec![all, term]).unwrap());
    table.check(chain.unwrap(), "FALSE|TRUE|TRUE|NULL");
}

#[test]
fn the_deepest_expressions_fit_the_stack() {
    let run = || {
        let mut table = Table::default();
        let (count, flag) = (table.column(Int, "1|2"), table.column(Boolean, "t|f"));
        let nest = |wrap: &dyn Fn(Expr) -> Expr| (1..MAX_DEPTH).fold(count.clone(), |inner, _| wrap(inner));
        let sum = nest(&|inner| build::arithmetic(ArithmeticOp::Add, inner, count.clone()).unwrap());
        let choice = nest(&|inner| build::case(vec![(flag.clone(), inner)], None).unwrap());
        for (deep, expected) in [(sum, "2000|4000"), (choice, "1|NULL")] {
            assert!(deep.is_deterministic() && deep.display(&[]).to_string().len() > MAX_DEPTH);
            table.check(deep.clone(), expected);
        }
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).unwrap().join().unwrap();
}

#[test]
fn folded_expressions_show_as_sql() {
    let columns = [Field::new("n", Int.nullable()), Field::new("placed at", Timestamp(3).nullable())];
    let [count, time] = [0, 1].map(|index| Expr::column(index, columns[index].ty.clone()));
    let (yes, positive) = (apply(&number("1"), "<", &number("2")), apply(&count, ">", &number("0")));
    let either = build::or(vec![positive.clone(), build::is_null(count.clone()).unwrap()]).unwrap();
    let delay = build::interval("300", build::IntervalUnit::Second, None).unwrap();
    for (expr, expected) in [
        (apply(&count, "*", &apply(&count, "-", &apply(&number("2"), "+", &number("3")))), "n * (n - 5)"),
        (apply(&number("1"), "/", &number("0")), "1 / 0"),
        (apply(&time, "-", &delay), "`placed at` - INTERVAL '5' MINUTE"),
        (build::and(vec![yes.clone(), either, positive]).unwrap(), "(n > 0 OR n IS NULL) AND n > 0"),
        (build::case(vec![(yes, string("it's"))], None).unwrap(), "'it''s'"),
        (build::coalesce(vec![null(), count.clone(), number("1"), count]).unwrap(), "COALESCE(n, 1)"),
    ] {
        assert_eq!(crate::fold(expr, &Context::default()).display(&columns).to_string(), expected);
    }
}

#[test]
fn only_casts_that_say_something_are_shown() {
    let kinds = [("n", Int), ("big", BigInt), ("price", decimal(8, 2)), ("s", TypeKind::STRING)];
    let columns = kinds.map(|(name, kind)| Field::new(name, kind.nullable()));
    let [n, big, price, s] = [0, 1, 2, 3].map(|index| Expr::column(index, columns[index].ty.clone()));
    let like = crate::functions::bind("LIKE", vec![s, string("a%")]).unwrap();
    for (expr, expected) in [
        (apply(&apply(&big, "%", &number("3")), "=", &number("0")), "big % 3 = 0"),
        (apply(&n, "*", &apply(&big, "%", &n)), "n * (big % n)"),
        (apply(&n, "*", &price), "n * price"),
        (apply(&big, ">", &n), "big > n"),
        (apply(&cast(&n, BigInt), "*", &number("2")), "CAST(n AS BIGINT) * 2"),
        (apply(&cast(&n, Double), "/", &n), "CAST(n AS DOUBLE) / CAST(n AS DOUBLE)"),
        (apply(&cast(&big, Int), "+", &n), "CAST(big AS INT) + n"),
        (build::not(like).unwrap(), "NOT (s LIKE 'a%')"),
    ] {
        assert_eq!(expr.display(&columns).to_string(), expected);
    }
}
