use super::check;

fn nested(before: &str, core: &str, after: &str, depth: usize) -> String {
    format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
}

fn listed(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn deep_nesting_is_refused() {
    let shapes = [
        ("(", "1", ")"),
        ("NOT ", "TRUE", ""),
        ("- ", "id", ""),
        ("", "id", " + 1"),
        ("", "id", " IS NULL"),
        ("", "tags", "[1]"),
        ("CASE WHEN TRUE THEN ", "1", " END"),
        ("ABS(", "1", ")"),
        ("* FROM (SELECT ", "1", ")"),
    ];
    for (before, core, after) in shapes {
        check(&[(&format!("SELECT {} FROM t", nested(before, core, after, 10_000)), "levels deep")]);
    }
    check(&[
        (&format!("SELECT CAST(NULL AS {})", nested("ARRAY<", "INT", ">", 10_000)), "levels deep"),
        (&format!("SELECT CAST(NULL AS {})", nested("", "INT", " ARRAY", 10_000)), "levels deep"),
        (&format!("SELECT {}", nested("", "1", "+1", 150_000)), "at most 100000 operators"),
    ]);
}

#[test]
fn nesting_within_the_limits_neither_overflows_nor_backtracks() {
    check(&[
        (&format!("SELECT {} FROM t", nested("", "id", " + 1", 1_900)), "Sink"),
        (&format!("SELECT {} FROM t", nested("CASE id WHEN 1 THEN ", "1", " END", 1_900)), "Sink"),
        (&nested("SELECT * FROM (", "SELECT 1", ")", 490), "Sink"),
        (&nested("SELECT * FROM (", "SELECT 1 a 2", ")", 100), "[2]"),
        (&format!("SELECT {}", nested("ABS(x => ", "1 +", ")", 100)), "[)] expected an expression"),
        (&format!("SELECT {}", nested("1 IN ((SELECT ", "1 a 2", "))", 100)), "[2]"),
        (&format!("SELECT {}", nested("(", "TRUE", " BETWEEN FALSE AND TRUE)", 100)), "terms once it is written out"),
    ]);
}

#[test]
fn long_lists_and_chains_work() {
    let doubling = listed(100, "", |at| format!("CREATE VIEW v{} AS TABLE v{at} UNION ALL TABLE v{at};", at + 1));
    check(&[
        (&format!("SELECT id IN ({}) FROM t", listed(10_000, ",", |at| at.to_string())), "Source Calc Sink"),
        (&format!("VALUES {}", listed(10_000, ",", |at| format!("({at})"))), "Values Sink"),
        (&format!("SELECT {} FROM t", listed(10_000, " OR ", |at| format!("id = {at}"))), "Source Calc Sink"),
        (&listed(1_000, " UNION ALL ", |at| format!("SELECT {at}")), "Union Sink"),
        (&format!("CREATE VIEW v0 AS SELECT 1; {doubling} TABLE v100"), "Union Sink"),
    ]);
}

#[test]
fn a_repeated_operand_counts_with_its_constants() {
    let (long, many) =
        (format!("name = '{}'", "x".repeat(1 << 20)), format!("id IN ({})", listed(10_000, ",", |at| at.to_string())));
    for core in [long.as_str(), &many, "TRUE"] {
        for repeating in [" BETWEEN FALSE AND TRUE)", " IN (id > 0, id < 0))"] {
            check(&[(
                &format!("SELECT {} FROM t", nested("(", &format!("({core})"), repeating, 30)),
                "once it is written out",
            )]);
        }
    }
}

#[test]
fn a_row_is_in_a_bounded_number_of_windows() {
    let hop =
        |slide| format!("SELECT * FROM HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '{slide}' SECOND, INTERVAL '90' DAY)");
    check(&[(&hop("1"), "WindowAssign"), (&hop("0.001"), "[HOP] each row would be in 7776000000 windows")]);
}
