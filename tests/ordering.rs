//! What the conformance cases leave out of ORDER BY, Top-N and OVER.

use crate::support::{Finished, run, sorted_lines, table_over};

fn on_rows(options: &[&str], script: &str) -> Finished {
    let (_folder, table) = table_over("a,1\nb,7\nc,4\na,2\nd,9\nb,1\n", "k STRING, n INT", "'format' = 'csv'");
    run(options, &format!("{table}{script}"))
}

#[test]
fn a_sorted_result_is_shown_and_written_in_its_order() {
    let query = "SELECT k FROM t GROUP BY k ORDER BY SUM(n) DESC;";
    let insert = format!("CREATE TABLE shown (k STRING) WITH ('connector' = 'print'); INSERT INTO shown {query}");
    for (options, script) in
        [(["-p1", "--format=table"], query), (["-p3", "--format=table"], query), (["-p3", "--format=csv"], &insert)]
    {
        let output = on_rows(&options, script).output();
        assert_eq!(output.matches(['a', 'b', 'c', 'd']).collect::<String>(), "dbca", "{output}");
    }
}

#[test]
fn over_follows_an_input_that_updates() {
    let script =
        "SELECT k, SUM(n) OVER (ORDER BY k ROWS 1 PRECEDING) AS pair FROM (SELECT k, SUM(n) AS n FROM t GROUP BY k);";
    let output = on_rows(&["--format=csv", "-Dpipeline.batch-size=1"], script).output();
    assert_eq!(sorted_lines(&output), ["a,3", "b,11", "c,12", "d,13", "k,pair"]);
}

#[test]
fn a_limit_ends_a_job_that_has_no_other_use_for_its_rows() {
    let endless = "CREATE TABLE g (n INT) WITH ('connector' = 'datagen'); SELECT n FROM g WHERE MOD(n, 2) = 0 LIMIT 3";
    for options in [&["--format=csv", "-p1"][..], &["--format=csv", "-p3", "--workers=2"]] {
        assert_eq!(run(options, endless).output().lines().count(), 1 + 3);
    }
    let shared =
        "CREATE TABLE g (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '10', 'number-of-rows' = '25');
        SELECT COUNT(*) FROM ((SELECT n FROM g LIMIT 1) UNION ALL SELECT n FROM g)";
    assert_eq!(run(&["--format=csv", "-p1"], shared).output().lines().last(), Some("26"));
}

#[test]
fn a_sum_of_floats_keeps_nothing_of_the_values_that_have_left() {
    let wild = ["1e30", "NaN", "1.7e308", "1.7e308", "-Infinity", "3e200", "0.1"];
    let values = wild.into_iter().chain(["0.25"; 20]).enumerate();
    let rows: String = values.map(|(at, value)| format!("{at},{value}\n")).collect();
    let (_folder, table) = table_over(rows, "n INT, x DOUBLE", "'format' = 'csv'");
    let slid = "SELECT s FROM (SELECT n, SUM(x) OVER (ORDER BY n ROWS 19 PRECEDING) AS s FROM t) WHERE n IN (1, 26)";
    let replaced = "SELECT SUM(x) AS s FROM (SELECT LAST_VALUE(x) AS x FROM t GROUP BY MOD(n, 4))";
    let drill = "-Dexecution.checkpointing.drill-after-rows=5";
    for (query, expected) in [(slid, &["5.0", "NaN", "s"][..]), (replaced, &["1.0", "s"])] {
        let output =
            run(&["--format=csv", "-p1", "-Dpipeline.batch-size=1", drill], &format!("{table}{query}")).output();
        assert_eq!(sorted_lines(&output), expected);
    }
}

#[test]
fn a_bounded_ranking_is_planned_as_a_top_n() {
    for bound in ["r <= 2", "3 > r AND n > 0", "r IN (1, 3)", "r BETWEEN 2 AND 3"] {
        let script = format!("EXPLAIN SELECT k FROM (SELECT *, RANK() OVER (ORDER BY n) AS r FROM t) WHERE {bound};");
        assert!(on_rows(&[], &script).output().contains("TopN"), "{bound}");
    }
}

#[test]
fn a_wrong_order_or_window_is_told_what_to_do() {
    for (query, advice) in [
        ("SELECT RANK() FROM t", "RANK needs OVER"),
        ("SELECT k FROM t WHERE RANK() OVER (ORDER BY n) = 1", "filter by it with QUALIFY"),
        ("SELECT SUM(n) OVER (ORDER BY n ROWS BETWEEN 1 FOLLOWING AND 1 PRECEDING) FROM t", "ends before it starts"),
        ("SELECT SUM(n) OVER (ORDER BY k RANGE 1 PRECEDING) FROM t", "a number of ROWS"),
        ("SELECT LAG(k, n) OVER (ORDER BY k) FROM t", "`rows` is a constant"),
        ("SELECT SUM(n) OVER w FROM t", "unknown window `w`"),
        ("SELECT k FROM t ORDER BY 2", "out of range"),
        ("SELECT DISTINCT k FROM t ORDER BY n", "add it to the select list"),
        ("SELECT k FROM t LIMIT -1", "not negative"),
    ] {
        let errors = on_rows(&[], &format!("{query};")).errors(1);
        assert!(errors.contains(advice), "{errors}");
    }
}
