//! Users' own functions, the limits of the built-in ones, and the list of those that are missing.

use std::collections::BTreeSet;

use crate::support::{repository, run};

const NUMBERS: &str = "CREATE VIEW numbers AS SELECT * FROM (VALUES (1), (2)) AS t (n);";

/// The rows of a script's one result, with and without compiled code.
#[track_caller]
fn rows(script: &str) -> String {
    let [compiled, on_kernels] =
        ["-Dpipeline.jit=true", "-Dpipeline.jit=false"].map(|jit| run(&["--format=csv", "-p1", jit], script).output());
    assert_eq!(compiled, on_kernels);
    compiled.lines().skip(1).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_page_of_differences_names_just_the_functions_of_flink_that_are_missing() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    // Flink lists many functions by their names in its Table API, as `charLength`.
    let plain = |name: &str| name.replace('_', "").to_uppercase();
    let ours: BTreeSet<_> = rows("SHOW FUNCTIONS").split(' ').map(plain).collect();
    let (flinks, page) = (read("tests/conformance/flink-functions.txt"), read("docs/differences.md"));
    let missing: BTreeSet<_> = flinks.lines().filter(|name| !ours.contains(&plain(name))).collect();
    let first_cells =
        page.split_once("## Missing functions").unwrap().1.lines().filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let wrong: Vec<_> = missing.symmetric_difference(&listed).collect();
    assert!(wrong.is_empty(), "add these to docs/differences.md, or remove them from it: {wrong:?}");
}

#[test]
fn a_function_is_declared_called_listed_and_dropped() {
    let declared = "CREATE FUNCTION half(x DOUBLE) AS x / 2;
        CREATE TEMPORARY FUNCTION tagged(x INT, tag STRING) RETURNS VARCHAR(5) AS tag || CAST(HALF(x) AS STRING);";
    assert_eq!(
        rows(&format!("{NUMBERS}{declared} SELECT tagged(n, 'abc'), half(NULL) IS NULL FROM numbers")),
        "abc0.,TRUE abc1.,TRUE"
    );
    assert_eq!(rows(&format!("{declared} SHOW USER FUNCTIONS")), "half tagged");
    assert_eq!(rows(&format!("{declared} DROP FUNCTION half; SELECT tagged(4, '')")), "2.0");
    let flow = "create function twice(x bigint) as x * 2; sequence(21, 21) |> map(twice(21) as y) |> print();";
    assert!(run(&["--lang=flow"], flow).output().contains("42"));
}

#[test]
fn an_argument_is_computed_once_however_deep_the_calls_nest() {
    let nested = format!("{}n{}", "f(".repeat(40), ")".repeat(40));
    let script = format!("{NUMBERS} CREATE FUNCTION f(x BIGINT) AS x + x + x - x; SELECT {nested} FROM numbers");
    assert_eq!(rows(&script), format!("{} {}", 1_i64 << 40, 1_i64 << 41));
    assert_eq!(
        rows(&format!("{NUMBERS} CREATE FUNCTION zero(x DOUBLE) AS x - x; SELECT zero(RAND()) FROM numbers")),
        "0.0 0.0"
    );
    let guarded = "CREATE FUNCTION f(x INT, y DOUBLE) AS 6 / x + y - y; SELECT IF(n > 1, f(n - 1, FLOOR(RAND())), 0) FROM numbers";
    assert_eq!(rows(&format!("{NUMBERS}{guarded}")), "0.0 6.0");
}

#[test]
fn mistakes_and_explosions_are_named() {
    let level = |n: usize| format!("CREATE FUNCTION f{}(x INT) AS f{n}(f{n}(x));", n + 1);
    let doubling = format!("CREATE FUNCTION f0(x INT) AS x * x; {}", (0..40).map(level).collect::<String>());
    let descents = "SELECT JSON_QUERY(REPEAT('[', 900) || REPEAT(']', 900), '$..*..*..*..*')";
    for (script, expected) in [
        ("CREATE FUNCTION f AS 'com.example.F' LANGUAGE JAVA", "CREATE FUNCTION f(x INT) AS x + 1"),
        ("CREATE FUNCTION md5(x INT) AS x", "the built-in function `md5` already exists"),
        ("CREATE FUNCTION f(x INT) AS f(x)", "unknown function `f`"),
        ("CREATE FUNCTION f(x INT) AS SUM(x)", "not allowed in a function"),
        ("CREATE FUNCTION f(x INT) AS x; SELECT f('a')", "the parameter `x` of `f`"),
        ("CREATE FUNCTION f(x INT) AS x; SELECT f()", "it is declared as f(x INT)"),
        ("CREATE TEMPORARY FUNCTION f() AS 1; DROP FUNCTION f", "use DROP TEMPORARY FUNCTION"),
        (&doubling, "has more than 25000 terms"),
        (descents, "a JSON path looked at more than"),
        ("SELECT JSON_VALUE('{}', '$.a[')", "bad JSON path"),
        ("SELECT JSON_QUERY('[]', '$[?(@.a)]')", "a filter is not supported"),
        ("SELECT PRINTF('%999999999999d', 1)", "longer than 64 MiB"),
        ("SELECT CURRENT_WATERMARK(LOCALTIMESTAMP)", "needs a time attribute"),
        ("SELECT BITMAP_BUILD(ARRAY[1])", "BITMAP_BUILD is not supported"),
    ] {
        let errors = run(&[], script).errors(1);
        assert!(errors.contains(expected), "{script}: {errors}");
    }
}

/// A pattern that comes with the row takes the general engine, and a constant one the shortcut.
#[test]
fn constant_patterns_extract_what_the_general_engine_does() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut some = |pieces: &[&str], most: usize| -> String {
        (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    };
    let pieces = [
        "a",
        "ab",
        "=",
        "&b",
        "[^&]*",
        r"\w+",
        ".*?",
        "b?",
        "[ab]{1,2}",
        "(&|^)",
        "(a|ab)",
        "(b+)?",
        "(?:=|(a*))",
        "$",
        r"\.",
        "|",
    ];
    let texts: Vec<_> = (0..60).map(|_| format!("('{}', '')", some(&["a", "b", "ab", "=", "&", "."], 12))).collect();
    let agrees = |group: usize| {
        let pattern = format!("{}({}){}", some(&pieces, 2), some(&pieces, 2), some(&pieces, 2));
        let group = group % 3;
        format!(
            "REGEXP_EXTRACT(s, '{pattern}', {group}) IS NOT DISTINCT FROM REGEXP_EXTRACT(s, '{pattern}' || nothing, {group})"
        )
    };
    let tests: Vec<_> = (0..150).map(agrees).collect();
    let script = format!("SELECT {} FROM (VALUES {}) AS t (s, nothing)", tests.join(", "), texts.join(", "));
    let output = run(&["--format=csv", "-p1"], &script).output();
    assert_eq!(output.lines().count(), 1 + texts.len());
    for (row, text) in output.lines().skip(1).zip(&texts) {
        row.split(',')
            .zip(&tests)
            .for_each(|(answer, test)| assert!(answer.eq_ignore_ascii_case("true"), "{test} on {text}"));
    }
}
