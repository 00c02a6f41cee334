use super::*;
use crate::Field;
use crate::TypeKind::*;

#[test]
fn scalars_convert_as_in_flink() {
    for (from, cells, to, expected) in [
        (BigInt, "5000000000|-1", Int, "705032704|-1"),
        (Double, "NaN|1e300|-2.9", Int, "0|2147483647|-2"),
        (Double, "1e300|300", TinyInt, "-1|44"),
        (Double, "-1234567.875|1e300|?NaN", decimal(10, 2), "-1234567.88|NULL|NULL"),
        (Double, "NaN", decimal(10, 2), "cannot cast 'NaN' to DECIMAL(10, 2)"),
        (decimal(10, 2), "-2.55|99999999.99", decimal(3, 1), "-2.6|NULL"),
        (decimal(10, 2), "-2.55", Int, "-2"),
        (decimal(38, 30), "0.1", Double, "0.1"),
        (Int, "0|-17", Boolean, "FALSE|TRUE"),
        (Boolean, "yes|0", decimal(2, 1), "1.0|0.0"),
        (Int, "3|-1234", Char(3), "3  |-12"),
        (TypeKind::STRING, "東京タワー|a", Varchar(4), "東京タワ|a"),
        (TypeKind::STRING, "à", Binary(4), "x'c3a00000'"),
        (TypeKind::STRING, " -7 |?soon", Int, "-7|NULL"),
        (TypeKind::STRING, "1|300", TinyInt, "cannot cast '300' to TINYINT"),
        (TypeKind::STRING, "3.75|1e3", decimal(4, 1), "3.8|NULL"),
        (Timestamp(6), "1969-12-31 23:59:59.999999", Timestamp(1), "1969-12-31 23:59:59.9"),
        (Timestamp(3), "1969-12-31 12:00:00.040", Date, "1970-01-01"),
        (Timestamp(3), "1969-12-31 12:00:00.040", Time(3), "12:00:00.04"),
        (Date, "2024-02-29|?9999-12-31", Timestamp(7), "2024-02-29 00:00:00.0000000|NULL"),
        (Date, "9999-12-31", Timestamp(9), "a time is out of the range of TIMESTAMP(9)"),
    ] {
        let mut table = Table::default();
        let column = table.column(from, cells);
        table.check(cast(&column, to), expected);
    }
}

#[test]
fn insert_allows_less_than_cast() {
    let allowed = |from: TypeKind, to: TypeKind| {
        let input = Expr::column(0, from.nullable());
        (build::cast(input.clone(), to.clone()).is_ok(), build::assign(input, &to.nullable()).is_ok())
    };
    assert_eq!(allowed(Int, decimal(5, 2)), (true, true));
    assert_eq!(allowed(BigInt, Int), (true, false));
    assert_eq!(allowed(TypeKind::STRING, Int), (true, false));
    assert_eq!(allowed(TypeKind::STRING, Char(2_000_000_000)), (false, false));
    assert_eq!(allowed(Timestamp(3), BigInt), (false, false));
}

fn texts(items: &[&str]) -> Vec<Value> {
    items.iter().map(|item| Value::Text((*item).to_owned())).collect()
}

fn nested(table: &mut Table, kind: TypeKind, values: &[Value], hidden: Vec<bool>) -> Expr {
    let array = Value::to_array(values, &kind.clone().nullable());
    table.add(nullif(&array, &BooleanArray::from(hidden)).unwrap(), kind)
}

#[test]
fn nested_casts_ignore_what_lies_beneath_a_null() {
    let mut table = Table::default();
    let array_of = |kind: TypeKind| Array(Box::new(kind.nullable()));
    let row_of = |kind: TypeKind| Row(vec![Field::new("x", kind.nullable())]);
    let lists = [texts(&["1", "2"]), texts(&["bad"]), texts(&[])].map(Value::List);
    let rows = [texts(&["1"]), texts(&["bad"]), vec![Value::Null]].map(Value::Row);
    let list = nested(&mut table, array_of(TypeKind::STRING), &lists, vec![false, true, false]);
    let row = nested(&mut table, row_of(TypeKind::STRING), &rows, vec![false, true, false]);
    table.check(cast(&list, array_of(Double)), "[1.0, 2.0]|NULL|[]");
    table.check(cast(&row, row_of(Int)), "(1)|NULL|(NULL)");
    table.check(cast(&build::field(row, "x").unwrap(), Int), "1|NULL|NULL");

    let exposed = nested(&mut table, array_of(TypeKind::STRING), &lists, vec![false; 3]);
    table.check(cast(&exposed, array_of(Int)), "cannot cast 'bad' to INT");
    table.check(apply(&exposed, "=", &list), "TRUE|NULL|TRUE");
    table.check(build::try_cast(exposed, array_of(Int)).unwrap(), "[1, 2]|NULL|[]");
}

#[test]
fn maps_are_equal_in_any_order() {
    let mut table = Table::default();
    let kind = Map(Box::new(TypeKind::STRING.nullable()), Box::new(TypeKind::STRING.nullable()));
    let map = |entries: [[&str; 2]; 2]| Value::List(entries.map(|entry| Value::Row(texts(&entry))).into());
    let maps = [map([["b", "2"], ["a", "1"]]), map([["a", "2"], ["b", "1"]])];
    let column = nested(&mut table, kind.clone(), &maps, vec![false; 2]);
    table.check(column.clone(), "{b=2, a=1}|{a=2, b=1}");
    table.check(apply(&column, "=", &Expr::literal(map([["a", "1"], ["b", "2"]]), kind)), "TRUE|FALSE");
}
