use super::*;
use crate::TypeKind::*;

#[test]
fn results_have_flinks_types() {
    for (left, symbol, right, expected) in [
        (TinyInt, "+", TinyInt, "TINYINT NOT NULL"),
        (BigInt, "%", Int, "INT NOT NULL"),
        (Float, "*", BigInt, "FLOAT NOT NULL"),
        (Float, "+", decimal(2, 1), "DOUBLE NOT NULL"),
        (decimal(10, 2), "+", decimal(5, 3), "DECIMAL(12, 3) NOT NULL"),
        (decimal(10, 2), "*", BigInt, "DECIMAL(30, 2) NOT NULL"),
        (decimal(10, 2), "/", Int, "DECIMAL(21, 13) NOT NULL"),
        (decimal(10, 2), "%", decimal(5, 3), "DECIMAL(5, 3) NOT NULL"),
        (decimal(38, 18), "+", decimal(38, 18), "DECIMAL(38, 17)"),
        (decimal(38, 18), "*", decimal(38, 18), "DECIMAL(38, 6)"),
        (decimal(38, 18), "/", decimal(5, 3), "DECIMAL(38, 15)"),
    ] {
        let result = apply(&Expr::column(0, left.not_null()), symbol, &Expr::column(1, right.not_null()));
        assert_eq!(result.ty.to_string(), expected);
    }
    let kinds = ["2147483647", "2147483648", "0.050", "1e0"].map(|digits| number(digits).ty.kind);
    assert_eq!(kinds, [Int, BigInt, decimal(4, 3), Double]);
}

#[test]
fn aggregates_have_flinks_types() {
    let result = |name, kind: TypeKind| {
        let call = build::aggregate(name, vec![Expr::column(0, kind.not_null())], false, None);
        call.map_or_else(|error| error.message, |call| call.ty.to_string())
    };
    assert_eq!(result("sum", decimal(8, 2)), "DECIMAL(38, 2)");
    assert_eq!(result("AVG", decimal(8, 2)), "DECIMAL(38, 6)");
    assert_eq!(result("AVG", Int), "INT");
    assert_eq!(result("SUM", TypeKind::STRING), "SUM needs a number, but was given STRING");
}

#[test]
fn integers_wrap_and_only_a_real_zero_divisor_fails() {
    let mut table = Table::default();
    let (a, b) = (table.column(TinyInt, "127|-128|-7|5|?1"), table.column(TinyInt, "1|-1|2|?0|0"));
    table.check(apply(&a, "+", &b), "-128|127|-5|NULL|NULL");
    table.check(apply(&a, "/", &b), "127|-128|-3|NULL|NULL");
    table.check(apply(&a, "%", &b), "0|0|-1|NULL|NULL");
    table.check(apply(&number("1"), "/", &b), "division by zero");
    table.check(apply(&null(), "/", &number("0")), "NULL|NULL|NULL|NULL|NULL");
    table.check(build::negate(a).unwrap(), "-127|-128|7|-5|NULL");
}

#[test]
fn decimals_are_exact_and_overflow_to_null() {
    let mut table = Table::default();
    let wide = table.column(decimal(38, 18), "2.5|12345678901234567890.5|?0");
    table.check(apply(&wide, "*", &wide), "6.250000|NULL|NULL");
    table.check(apply(&number("1"), "/", &wide), "0.4000000000|0.0000000000|NULL");
    table.check(apply(&wide, "%", &number("0.0")), "division by zero");
    table.check(apply(&wide, "=", &number("2.5")), "TRUE|FALSE|NULL");
    table.check(apply(&wide, "IS DISTINCT FROM", &number("2.5")), "FALSE|TRUE|TRUE");
}

#[test]
fn floats_compare_as_in_java() {
    let mut table = Table::default();
    let real = table.column(Double, "NaN|-0.0|2|?1");
    table.check(apply(&real, "=", &real), "FALSE|TRUE|TRUE|NULL");
    table.check(apply(&real, ">=", &number("0")), "FALSE|TRUE|TRUE|NULL");
    table.check(apply(&number("1"), "/", &real), "NaN|-Infinity|0.5|NULL");
    let members = vec![number("0"), cast(&string("NaN"), Double)];
    table.check(build::in_list(real, members).unwrap(), "FALSE|TRUE|FALSE|NULL");
}

#[test]
fn a_constant_divisor_becomes_a_literal_that_cannot_fail() {
    let remainder = apply(&Expr::column(0, BigInt.nullable()), "%", &number("123"));
    assert!(!remainder.can_fail());
    assert_eq!(remainder.operands()[0].operands()[1], &Expr::literal(Value::Int(123), BigInt));
}
