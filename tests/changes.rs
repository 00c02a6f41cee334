//! Upsert sinks and shared subplans, beyond what the conformance cases can show.

use crate::support::{run, sorted_lines, table_over};

fn keyed_print(columns: &str, key: &str) -> String {
    format!("CREATE TABLE p ({columns}, PRIMARY KEY ({key}) NOT ENFORCED) WITH ('connector' = 'print');\n")
}

fn explain(script: &str) -> String {
    run(&["-p1"], script).output()
}

#[test]
fn a_sink_with_another_key_shows_the_newest_row_that_is_left() {
    let change = |op: &str, id: u32| {
        let side = if op == "d" { "before" } else { "after" };
        format!("{{\"{side}\":{{\"id\":{id},\"k\":0}},\"op\":\"{op}\"}}\n")
    };
    let feed = [("c", 1), ("c", 2), ("c", 3), ("d", 2), ("d", 3), ("d", 9), ("d", 1)].map(|(op, id)| change(op, id));
    let (_folder, table) = table_over(feed.concat(), "id INT, k INT", "'format' = 'debezium-json'");
    let script =
        table + &keyed_print("k INT, id INT", "k") + "INSERT INTO p SELECT k, id FROM t ON CONFLICT DO DEDUPLICATE";
    let expected = "+I[0, 1] -U[0, 1] +U[0, 2] -U[0, 2] +U[0, 3] -U[0, 3] +U[0, 1] -D[0, 1] ";
    for options in [&["-p1"][..], &["-p1", "-Dpipeline.batch-size=1"]] {
        assert_eq!(run(options, &script).output().replace('\n', " "), expected);
    }
}

#[test]
fn changes_are_put_in_order_only_for_a_sink_with_another_key() {
    let (_folder, table) = table_over("", "k INT", "'format' = 'csv'");
    let is_ordered = |key: &str, mode: &str| {
        let (sink, insert) =
            (keyed_print("k INT, n BIGINT", key), "INSERT INTO p SELECT k, COUNT(*) FROM t GROUP BY k");
        explain(&format!("{table}{sink}SET 'table.exec.sink.upsert-materialize' = '{mode}'; EXPLAIN {insert}"))
            .contains("Materialize")
    };
    assert!(is_ordered("n", "AUTO") && is_ordered("k", "FORCE"));
    assert!(!is_ordered("k", "AUTO") && !is_ordered("n, k", "AUTO") && !is_ordered("n", "NONE"));
}

#[test]
fn the_files_of_a_changelog_are_read_in_turn() {
    let row =
        |op: &str, n: usize| format!("{{\"data\":[{{\"n\":{n},\"ts\":\"2024-01-01 00:00:00\"}}],\"type\":\"{op}\"}}\n");
    let columns = "n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
    let (folder, table) =
        table_over((0..50).map(|n| row("INSERT", n)).collect::<String>(), columns, "'format' = 'canal-json'");
    std::fs::write(folder.path().join("later.txt"), (1..50).rev().map(|n| row("DELETE", n)).collect::<String>())
        .unwrap();
    let script = table.replace("/input.txt", "") + "SELECT n FROM t GROUP BY n";
    let output = run(&["-p3", "-Dpipeline.batch-size=4", "--format=changelog"], &script).output();
    let count = |kind: &str| sorted_lines(&output).iter().filter(|line| line.contains(kind)).count();
    assert_eq!(count("+I"), count("-D") + 1, "{output}");
}

#[test]
fn what_a_job_asks_for_twice_is_computed_once() {
    let (_folder, table) = table_over("", "k INT, a INT, b INT", "'format' = 'csv'");
    let operators = |[first, second]: [&str; 2]| {
        let sink = "CREATE TABLE o (k INT, n DOUBLE) WITH ('connector' = 'blackhole');";
        let inserts = format!("INSERT INTO o {first}; INSERT INTO o {second};");
        let plan = explain(&format!("{table}{sink} EXPLAIN STATEMENT SET BEGIN {inserts} END"));
        ["● Source", "● Aggregate"].map(|name| plan.matches(name).count())
    };
    assert_eq!(
        operators(["SELECT k, SUM(a) FROM t GROUP BY k", "SELECT k, SUM(a) + 1 AS n FROM t GROUP BY k"]),
        [1, 1]
    );
    assert_eq!(operators(["SELECT k, SUM(a) FROM t GROUP BY k", "SELECT k, SUM(b) FROM t GROUP BY k"]), [1, 2]);
    assert_eq!(operators(["SELECT k, SUM(RAND()) FROM t GROUP BY k"; 2]), [1, 2]);
    let hinted = "FROM t /*+ OPTIONS('csv.allow-comments' = 'true') */";
    assert_eq!(operators([&format!("SELECT k, a {hinted}"), &format!("SELECT k, b {hinted}")]), [1, 0]);
}

#[test]
fn csv_refuses_a_part_that_would_read_back_as_two() {
    let folder = tempfile::tempdir().unwrap();
    let options = format!("'connector' = 'filesystem', 'path' = '{}', 'format' = 'csv'", folder.path().display());
    let script = format!("CREATE TABLE o (a ARRAY<STRING>) WITH ({options}); INSERT INTO o VALUES (ARRAY['x', 'y;z'])");
    assert!(run(&[], &script).errors(1).contains("'csv.array-element-delimiter'"));
}
