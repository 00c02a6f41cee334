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
