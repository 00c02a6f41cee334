//! An edited query keeps the state that still fits, and loses none unasked.

use serde_json::Value;

use super::savepoint_after;
use super::workload::Workload;
use crate::support::{Finished, finish, fuseline, run, sorted_lines};

const NUMBERS: &str = "CREATE TABLE t (n INT, k AS MOD(n, 2)) WITH ('connector' = 'datagen',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '10');";
const ORIGINAL: &str = "SELECT k, SUM(n) AS total FROM t WHERE n <> 2 GROUP BY k";

/// Saves [`ORIGINAL`] after 4 rows, and goes on with `edited`. `changes` are the fates other than "kept".
#[track_caller]
fn check(edited: &str, changes: &[&str], rows: &[&str]) {
    let workload = Workload::new();
    let saved = savepoint_after(4, &workload.path("saved"), &["-p1"], &format!("{NUMBERS}{ORIGINAL}"));
    let script = format!("{NUMBERS}{edited}");
    let plan = finish(&mut fuseline(&["explain", "--format=json", "-s", &saved, "-"]), &script).output();
    let plan: Value = serde_json::from_str(&plan).unwrap();
    let mut fates: Vec<_> =
        plan["state"].as_array().unwrap().iter().map(|each| each["fate"].as_str().unwrap()).collect();
    assert!(fates.contains(&"kept"));
    fates.retain(|fate| *fate != "kept");
    fates.sort_unstable();
    fates.dedup();
    assert_eq!(fates, changes);

    let mut options = vec!["--format=csv", "-p3", "-s", &saved];
    if !changes.is_empty() {
        assert!(run(&options, &script).errors(1).contains("--allow-non-restored-state"));
        options.push("--allowNonRestoredState");
    }
    let printed = run(&options, &script).output();
    assert_eq!(sorted_lines(&printed).into_iter().filter(|line| !line.starts_with('k')).collect::<Vec<_>>(), rows);
}

#[test]
fn a_changed_filter_keeps_all_state() {
    check("SELECT k, SUM(n) AS total FROM t WHERE n <> 9 GROUP BY k", &[], &["0,28", "1,16"]);
}

#[test]
fn an_added_sink_keeps_all_state() {
    let sinks = "CREATE TABLE shown (k INT, total INT) WITH ('connector' = 'print', 'sink.parallelism' = '1');
        CREATE TABLE added (n INT) WITH ('connector' = 'blackhole');";
    let inserts =
        "INSERT INTO added SELECT n FROM t; INSERT INTO shown SELECT k, SUM(n) FROM t WHERE n > 8 GROUP BY k;";
    let rows = ["+U[0, 14]", "+U[1, 13]", "-U[0, 4]", "-U[1, 4]"];
    check(&format!("{sinks} EXECUTE STATEMENT SET BEGIN {inserts} END"), &[], &rows);
}

#[test]
fn an_added_call_starts_empty_beside_the_kept_one() {
    check("SELECT k, COUNT(n) AS added, SUM(n) AS total FROM t GROUP BY k", &["new"], &["0,3,28", "1,3,25"]);
}

#[test]
fn another_key_drops_the_state() {
    check("SELECT n > 6 AS k, SUM(n) AS total FROM t GROUP BY n > 6", &["dropped", "new"], &["FALSE,11", "TRUE,34"]);
}

#[test]
fn a_removed_aggregate_drops_the_state() {
    check("SELECT k FROM t WHERE n = 1 OR n = 10", &["dropped"], &["0"]);
}

/// Saves `original` after 4 rows, and goes on with `edited`, allowing whatever a flag can allow.
fn restore(original: &str, edited: &str) -> Finished {
    let workload = Workload::new();
    let saved = savepoint_after(4, &workload.path("saved"), &["-p1"], &format!("{NUMBERS}{original}"));
    run(&["--format=csv", "-p2", "-n", "-s", &saved], &format!("{NUMBERS}{edited}"))
}

#[test]
fn an_edit_that_changes_which_retractions_come_is_refused() {
    let totals = "(SELECT k, SUM(n) AS total, SUM(n) + 1 AS more FROM t GROUP BY k) AS a";
    for (query, from, to) in [
        (format!("SELECT COUNT(*) FROM {totals} WHERE total > 5"), "> 5", "> 1"),
        (format!("SELECT COUNT(*) FROM {totals} WHERE total > 5"), "WHERE total > 5", ""),
        (format!("SELECT t.n FROM {totals} JOIN t ON a.k = t.k WHERE total > 5"), "> 5", "> 1"),
        (format!("SELECT t.n, more FROM {totals} JOIN t ON a.k = t.k"), "+ 1", "+ 2"),
        (
            format!("SELECT COUNT(*) FROM (SELECT total, n FROM {totals} JOIN t ON a.k = t.k) WHERE total > n + 5"),
            "+ 5",
            "+ 1",
        ),
    ] {
        let errors = restore(&query, &query.replace(from, to)).errors(1);
        assert!(errors.contains("its updating input has changed"), "{query}: {errors}");
    }
}

#[test]
fn other_edits_around_retractions_keep_the_state() {
    let query = "SELECT SUM(total) AS s FROM (SELECT k, SUM(n) AS total FROM t WHERE n <> 2 GROUP BY k)
        WHERE total > 1 AND total < 99 HAVING SUM(total) > 0";
    for (from, to, sum) in [
        ("n <> 2", "n <> 9", "44"),
        ("> 0", "> 1", "53"),
        ("total", "renamed", "53"),
        ("total > 1 AND total < 99", "total < 99 AND total > 1", "53"),
    ] {
        assert_eq!(restore(query, &query.replace(from, to)).output(), format!("s\n{sum}\n"));
    }
}

#[test]
fn like_operators_of_one_statement_must_keep_their_order() {
    let [small, large, other] = ["< 2", "> 2", "> 8"].map(|test| format!("SELECT SUM(n) AS s FROM t WHERE n {test}"));
    let both = format!("{small} UNION ALL {large}");
    for edited in [format!("{large} UNION ALL {small}"), format!("{other} UNION ALL {both}"), large.clone()] {
        let errors = restore(&both, &edited).errors(1);
        assert!(errors.contains("only by their order"), "{edited}: {errors}");
    }
    assert!(restore(&both, &format!("{small} UNION ALL {other}")).output().contains("26"));
}
