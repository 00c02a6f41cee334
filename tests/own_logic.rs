//! Flow's `reduce` and `process`, and what the conformance cases leave out of MATCH_RECOGNIZE.

use crate::support::{Running, run, sorted_lines, table_over};

const TIMED: &str =
    "k STRING, n INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND";

/// Runs a script on `t` at several batch sizes, and compares its sorted lines.
fn check(rows: &str, language: &str, script: &str, expected: &[&str]) {
    let (_folder, table) = table_over(rows, TIMED, "'format' = 'csv'");
    for batch in ["-Dpipeline.batch-size=1", "-Dpipeline.batch-size=4096"] {
        let output = run(&["-p1", "--format=csv", "--lang", language, batch], &format!("{table}{script}")).output();
        assert_eq!(sorted_lines(&output), expected);
    }
}

fn refusal(rows: &str, language: &str, script: &str) -> String {
    let (_folder, table) = table_over(rows, TIMED, "'format' = 'csv'");
    run(&["--lang", language], &format!("{table}{script}")).errors(1)
}

#[test]
fn reduce_starts_from_the_first_row_and_keeps_unlisted_columns() {
    let script = "from(t) |> map(k, n, s) |> key_by(k) |> reduce(acc.n * 10 + n as n) |> print();";
    check("a,1,1\nb,7,2\na,2,3\na,3,4\n", "flow", script, &["(a,1,1)", "(a,12,1)", "(a,123,1)", "(b,7,2)"]);
}

#[test]
fn rows_and_timers_are_taken_in_the_order_of_event_time() {
    let script = "from(t) |> key_by(k) |> process(state(total int = 0), set(total = total + n), timer(10s),
        on_timer(emit(k, total, extract(second from timer_time) as due), clear())) |> print();";
    // The third row is out of order, the fourth comes just as the timer is due, and the last is late.
    let rows = "a,1,0\na,2,4\na,4,2\na,8,14\na,16,30\nb,5,31\na,32,3\n";
    check(rows, "flow", script, &["(a,15,24)", "(a,16,40)", "(b,5,41)"]);
}

#[test]
fn when_shields_its_actions_and_changes_only_its_own_keys() {
    let script =
        "from(t) |> key_by(k) |> process(state(q int = -1), when(n <> 0, set(q = 12 / n)), emit(k, s, q)) |> print();";
    check("a,0,1\nb,3,2\na,4,3\nb,0,4\n", "flow", script, &["(a,1,-1)", "(a,3,3)", "(b,2,4)", "(b,4,4)"]);
}

#[test]
fn a_timer_may_set_itself_again_and_still_ends_with_the_input() {
    let script = "from(t) |> key_by(k) |> process(timer(10s), on_timer(emit(extract(second from timer_time) as due), timer(10s))) |> print();";
    check("a,1,0\na,1,25\n", "flow", script, &["10", "20", "35"]);
}

#[test]
fn the_clock_drives_the_timer_of_a_stream_without_a_watermark() {
    let script = "create table t (n int) with ('connector' = 'datagen', 'rows-per-second' = '2');
        from(t) |> key_by(0) |> process(timer(10ms), on_timer(emit('quiet' as state))) |> print();";
    assert_eq!(Running::script(&["--lang=flow", "-p1"], script).line(), "quiet");
}

#[test]
fn a_wrong_process_is_told_what_to_do() {
    let wrong = |actions: &str| refusal("", "flow", &format!("from(t) |> key_by(k) |> process({actions}) |> print();"));
    assert!(wrong("state(total int), set(totl = 1), emit(k)").contains("did you mean `total`?"));
    assert!(wrong("state(total int), set(total = k), emit(k)").contains("`total` is INT, and cannot take STRING"));
    assert!(wrong("emit(k), emit(k, n)").contains("the same columns"));
    assert!(wrong("emit(k), timer(1s)").contains("add on_timer"));
    assert!(wrong("timer(1s), on_timer(emit(n))").contains("unknown column `n`"));
}

#[test]
fn a_pattern_breaks_ties_and_reads_a_subquery() {
    let query = "SELECT m.path, m.ending FROM (SELECT * FROM t WHERE n > 0) MATCH_RECOGNIZE (ORDER BY ts, n DESC
        MEASURES LISTAGG(k, '>') AS path, CLASSIFIER() AS ending AFTER MATCH SKIP PAST LAST ROW
        PATTERN (A{2} B) DEFINE B AS 6 / B.n > 0) AS m";
    check("a,1,1\nb,2,1\nz,0,1\nc,3,2\n", "sql", query, &["b>a>c,B", "path,ending"]);
}

#[test]
fn a_pattern_that_cannot_work_says_why() {
    let query = |rest: &str| format!("SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts MEASURES A.n AS n {rest})");
    let rows = "a,1,1\na,2,2\n";
    assert!(
        refusal(rows, "sql", &query("AFTER MATCH SKIP TO A PATTERN (A B) DEFINE A AS TRUE")).contains("found for ever")
    );
    assert!(refusal(rows, "sql", &query("PATTERN (A | B) DEFINE A AS TRUE")).contains("has an OR"));
    assert!(refusal(rows, "sql", &query("PATTERN (A B) DEFINE C AS TRUE")).contains("unknown pattern variable `C`"));
    assert!(refusal(rows, "sql", &query("PATTERN (A B) DEFINE B AS SUM(A.n + B.n) > 0")).contains("several variables"));
}
