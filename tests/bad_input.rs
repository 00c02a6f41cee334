//! What a user is told about a wrong script, a bad row, or rows that were dropped.

use expect_test::{Expect, expect};

use crate::support::{repository, run, table_over};

const CSV: &str = "'format' = 'csv'";

/// Runs a query on a CSV file, and compares the exit status and standard error.
fn check(content: &str, columns: &str, options: &str, query: &str, status: i32, expected: &Expect) {
    let (folder, table) = table_over(content, columns, options);
    for options in [&["-p1"][..], &["-p3", "--workers=2"]] {
        let errors = run(options, &format!("{table}{query}")).errors(status);
        expected.assert_eq(
            &errors.replace(folder.path().to_str().unwrap(), "DIR").replace(repository().to_str().unwrap(), "HERE"),
        );
    }
}

#[test]
fn a_wrong_script_gets_a_caret_and_the_remedy() {
    let columns = "price INT, ts TIMESTAMP(3)";
    check(
        "",
        columns,
        CSV,
        "SELECT pirce FROM t",
        1,
        &expect![[r#"
        error: unknown column `pirce`
         --> <stdin>:2:8
          |
        2 | SELECT pirce FROM t
          |        ^^^^^
          |
          = help: did you mean `price`?
    "#]],
    );
    check(
        "",
        columns,
        CSV,
        "SELECT price AS value FROM t",
        1,
        &expect![[r#"
        error: `value` is a reserved word
         --> <stdin>:2:17
          |
        2 | SELECT price AS value FROM t
          |                 ^^^^^
          |
          = help: to use it as a name, write it in backticks: `value`
    "#]],
    );
    check(
        "",
        columns,
        CSV,
        "SELECT * FROM t /*+ OPTIONS('csv.nul-literal' = '') */",
        1,
        &expect![[r#"
        error: unknown option 'csv.nul-literal' for the filesystem connector
         --> <stdin>:2:29
          |
        2 | SELECT * FROM t /*+ OPTIONS('csv.nul-literal' = '') */
          |                             ^^^^^^^^^^^^^^^^^^^^^^
          |
          = help: did you mean 'csv.null-literal'?
    "#]],
    );
    check(
        "",
        columns,
        CSV,
        "SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)",
        1,
        &expect![[r#"
        error: cannot window on `ts`: it has no watermark
         --> <stdin>:2:42
          |
        2 | SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)
          |                                          ^^ a window over this column would never close
          |
          = help: add `WATERMARK FOR ts AS ts - INTERVAL '5' SECOND` to the definition of `t`
    "#]],
    );
}

#[test]
fn a_bad_row_gets_its_place_and_the_option_that_would_read_it() {
    check(
        "1,5\n2,NA\n",
        "id INT, delay INT",
        CSV,
        "SELECT * FROM t",
        1,
        &expect![[r#"
        error: Source(t): DIR/input.txt, line 2: column `delay`: cannot read 'NA' as INT
         |
         = help: if it means NULL, set 'csv.null-literal' = 'NA'; 'csv.ignore-parse-errors' = 'true' reads past what is bad
    "#]],
    );
}

#[test]
fn a_missing_file_is_named() {
    check(
        "",
        "id INT",
        CSV,
        "SELECT * FROM t /*+ OPTIONS('path' = 'absent.csv') */",
        1,
        &expect![[r#"
        error: there is no file or folder HERE/absent.csv
         |
         = help: check the path; a relative one starts at the folder in which fuseline runs
    "#]],
    );
}

#[test]
fn dropped_rows_are_counted() {
    let lenient = "'format' = 'csv', 'csv.ignore-parse-errors' = 'true'";
    check(
        "1\nten\n2,3\n4,5\n",
        "id INT",
        lenient,
        "SELECT * FROM t",
        0,
        &expect![[r#"
        notice: Source(t) dropped 2 unreadable rows and read 1 unreadable field as NULL
         |
         = help: make the table's columns and format fit the input; the first: DIR/input.txt, line 2: column `id`: cannot read 'ten' as INT
    "#]],
    );

    let (_folder, table) = table_over(
        "2025-01-01 10:00:00\n2025-01-01 12:00:00\n2025-01-01 10:30:00\n2025-01-01 11:30:00\n",
        "ts TIMESTAMP(3), WATERMARK FOR ts AS ts",
        CSV,
    );
    let query =
        "SELECT COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY window_start, window_end";
    for options in [&["-p1"][..], &["-p3", "--workers=2"], &["-Dpipeline.batch-size=1"]] {
        assert!(run(options, &format!("{table}{query}")).errors(0).contains("WindowAggregate dropped 2 late rows"));
    }
    for (query, notice) in [
        ("SELECT COUNT(*) OVER (ORDER BY ts) FROM t", "Over dropped 2 late rows that the watermark had passed"),
        ("SELECT a.ts FROM t a JOIN t b ON a.ts = b.ts", "IntervalJoin got 4 late rows, whose matches may no longer"),
    ] {
        let notices = run(&["-p1"], &format!("{table}{query}")).errors(0);
        assert!(notices.contains(notice), "{notices}");
    }
    let padded = "CREATE VIEW v AS SELECT b.ts FROM t a LEFT JOIN t b ON b.ts = a.ts + INTERVAL '1' DAY;";
    for query in [
        "SELECT COUNT(*) OVER (ORDER BY ts) FROM v",
        "SELECT * FROM v MATCH_RECOGNIZE (ORDER BY ts MEASURES a.ts AS found PATTERN (a) DEFINE a AS TRUE)",
    ] {
        assert!(run(&[], &format!("{table}{padded}{query}")).errors(1).contains("event time is NULL"));
    }
}

#[test]
fn statements_before_a_wrong_one_have_run() {
    let finished = run(&["--format=csv"], "SELECT 1 AS a; SELEKT 2; SELECT 3 AS c;");
    assert_eq!(finished.stdout, "a\n1\n");
    assert!(finished.errors(1).contains("SELEKT"));
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |open: &str, core: &str, close: &str| format!("{}{core}{}", open.repeat(10_000), close.repeat(10_000));
    let expressions = [
        nested("(", "1", ")"),
        nested("NOT ", "TRUE", ""),
        nested("ABS(", "1", ")"),
        nested("", "1", " + 1"),
        nested("CASE WHEN TRUE THEN ", "1", " END"),
    ];
    for expression in expressions {
        assert!(run(&[], &format!("SELECT {expression}")).errors(1).contains("deep"));
        let flow = format!("sequence(1, 1) |> map({expression} as x) |> print();");
        assert!(run(&["--lang=flow"], &flow).errors(1).contains("deep"));
    }
    assert!(run(&[], &nested("SELECT * FROM (", "SELECT 1", ")")).errors(1).contains("deep"));
}

#[test]
fn long_lists_and_chains_work() {
    let (_folder, table) = table_over("7\n-1\n", "n INT", CSV);
    let terms =
        |count: usize, term: fn(usize) -> String, joint: &str| (0..count).map(term).collect::<Vec<_>>().join(joint);
    let queries = [
        format!("SELECT n FROM t WHERE n IN ({})", terms(10_000, |n| n.to_string(), ", ")),
        format!("SELECT n FROM t WHERE {}", terms(1_000, |n| format!("n = {n}"), " OR ")),
        format!("SELECT n FROM t WHERE {} > 0", terms(1_000, |_| "n".into(), " + ")),
        format!("SELECT n FROM (VALUES {}) AS v (n) WHERE n = 7", terms(10_000, |n| format!("({n})"), ", ")),
    ];
    for query in queries {
        assert_eq!(run(&["--format=csv", "-p2", "--workers=2"], &format!("{table}{query}")).output(), "n\n7\n");
    }
}
