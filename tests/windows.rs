//! What the conformance cases cannot hold of windows and batch mode: clocks, flows and files.

use crate::support::{Running, files_under, run, sorted_lines, table_over};

const COLUMNS: &str =
    "k STRING, n INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), seen AS PROCTIME(), WATERMARK FOR ts AS ts";
const ROWS: &str = "a,1,0\nb,2,1\na,4,3\na,8,20\nb,16,21\na,32,2\n";

fn check(options: &[&str], script: &str, expected: &[&str]) {
    let (_folder, table) = table_over(ROWS, COLUMNS, "'format' = 'csv'");
    let output = run(&[&["-p1", "--format=csv"], options].concat(), &format!("{table}{script}")).output();
    assert_eq!(sorted_lines(&output), expected);
}

#[test]
fn a_flow_has_session_cumulating_and_count_windows() {
    let flow =
        |window: &str| format!("from(t) |> key_by(k) |> window({window}) |> aggregate(k, sum(n) as total) |> print();");
    check(&["--lang=flow"], &flow("session(5s)"), &["(a,5)", "(a,8)", "(b,16)", "(b,2)"]);
    check(
        &["--lang=flow"],
        &flow("cumulate(10s, 20s)"),
        &["(a,5)", "(a,5)", "(a,8)", "(a,8)", "(b,16)", "(b,16)", "(b,2)", "(b,2)"],
    );
    check(&["--lang=flow"], &flow("count(2)"), &["(a,40)", "(a,5)", "(b,18)"]);
    check(&["--lang=flow"], &flow("count(3)"), &["(a,13)"]);
}

#[test]
fn a_session_on_processing_time_ends_with_the_input() {
    let grouped = "SELECT k, SUM(n) AS total FROM t GROUP BY k, SESSION(seen, INTERVAL '1' DAY);";
    check(&[], grouped, &["a,45", "b,18", "k,total"]);
    let assigned = "SELECT n FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(seen), INTERVAL '1' DAY) WHERE k = 'b';";
    check(&[], assigned, &["16", "2", "n"]);
}

#[test]
fn a_session_on_processing_time_closes_by_the_clock() {
    let script = "CREATE TABLE t (n INT, seen AS PROCTIME()) WITH ('connector' = 'datagen', 'rows-per-second' = '1');
        SELECT COUNT(*) > 0 AS filled FROM t GROUP BY n, SESSION(seen, INTERVAL '0.01' SECOND);";
    let running = Running::script(&["-p1", "--format=csv"], script);
    assert_eq!([running.line(), running.line()], ["filled", "TRUE"]);
}

#[test]
fn batch_mode_writes_an_updating_result_to_a_file() {
    let (folder, table) = table_over(ROWS, COLUMNS, "'format' = 'csv'");
    let path = folder.path().join("out");
    let script = format!(
        "{table}CREATE TABLE o (k STRING, n INT) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv');
        INSERT INTO o SELECT l.k, r.n FROM (SELECT k, MAX(n) AS n FROM t GROUP BY k) l LEFT JOIN t r ON r.n = l.n * 2;",
        path.display()
    );
    let refusal = run(&[], &script).errors(1);
    assert!(refusal.contains("LEFT JOIN") || refusal.contains("left join"), "{refusal}");
    assert!(refusal.contains("'execution.runtime-mode' = 'batch'"), "{refusal}");
    run(&["-p2", "-Dexecution.runtime-mode=batch"], &script).output();
    let written: String = files_under(&path).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    assert_eq!(sorted_lines(&written), ["a,", "b,32"]);
}

#[test]
fn batch_mode_refuses_an_unbounded_table() {
    let script = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen'); SELECT COUNT(*) FROM t;";
    assert!(run(&["-Dexecution.runtime-mode=batch"], script).errors(1).contains("`t` is unbounded"));
}

#[test]
fn an_aggregate_without_an_answer_fails_the_job() {
    let (_folder, table) = table_over(ROWS, COLUMNS, "'format' = 'csv'");
    for (call, cause) in [
        ("SINGLE_VALUE(n)", "more than one row"),
        ("JSON_OBJECTAGG(KEY k VALUE n)", "twice"),
        ("JSON_OBJECTAGG(KEY NULLIF(k, k) VALUE n)", "is NULL"),
    ] {
        let errors = run(&[], &format!("{table}SELECT {call} FROM t;")).errors(1);
        assert!(errors.contains(cause), "{errors}");
    }
}
