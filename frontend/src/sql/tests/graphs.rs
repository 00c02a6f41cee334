use super::check;

#[test]
fn queries_become_graphs() {
    check(&[
        ("SELECT * FROM t", "Source Sink (id INT, name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3))"),
        ("TABLE target; SELECT 1", "Source Sink (id BIGINT, name STRING)\nValues Calc Sink (EXPR$0 INT)"),
        ("SELECT id, t.id, -2147483648 low FROM t WHERE id > 1", "Source Calc Calc Sink (id INT, id0 INT, low INT)"),
        ("SELECT DISTINCT name FROM t", "Source Calc Aggregate Sink (name STRING)"),
        ("SELECT id % 2, COUNT(*) n FROM t GROUP BY id % 2 HAVING SUM(id) > 1", "Calc Aggregate Calc Sink…n BIGINT)"),
        ("SELECT name, id FROM t GROUP BY (id, name)", "Source Aggregate Calc Sink (name STRING, id INT)"),
        ("SELECT id FROM t UNION ALL SELECT id FROM target", "Union Sink (id BIGINT)"),
        ("VALUES (1, NULL), (2.5, 'a')", "Values Sink (EXPR$0 DECIMAL(11, 1), EXPR$1 "),
        ("VALUES (1), (1 / 0)", "Values Calc Values Union Sink"),
        ("SELECT tag, n FROM t, UNNEST(tags) WITH ORDINALITY u (tag, n)", "Unnest Calc Sink (tag STRING, n INT)"),
        ("SELECT r.a FROM (SELECT CAST(ROW(1) AS ROW<a BIGINT>) r)", "(a BIGINT)"),
        ("SELECT CAST(NULL AS MAP<INT, ARRAY<INT>>)[1][2] AS x", "(x INT)"),
        ("SELECT TRIM(BOTH FROM name) = SUBSTRING(name FROM 1 FOR 2) AS x FROM t", "(x BOOLEAN)"),
        ("SELECT id BETWEEN SYMMETRIC 2 AND 1 AND NOT name LIKE 'a%' IS NULL AS x FROM t", "(x BOOLEAN)"),
        ("\u{feff}SELECT\t'é' AS `a``b`\r\n", "(a`b CHAR(1))"),
    ]);
}

#[test]
fn both_bounds_make_a_window_aggregate() {
    let windows = "TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE)";
    let renamed = format!("(SELECT window_start s, window_end e FROM {windows})");
    let first =
        format!("CREATE VIEW v AS SELECT window_time w FROM {windows} GROUP BY window_start, window_end, window_time");
    check(&[
        (
            &format!("SELECT COUNT(*) FROM {windows} GROUP BY window_end, id, window_start"),
            "WindowAssign WindowAggregate",
        ),
        (&format!("SELECT COUNT(*) FROM {windows} GROUP BY window_start"), "WindowAssign Aggregate"),
        (&format!("SELECT DISTINCT s, e FROM ({renamed} UNION ALL {renamed})"), "Union WindowAggregate"),
        (
            &format!("{first}; SELECT * FROM TUMBLE(TABLE v, DESCRIPTOR(w), INTERVAL '1' HOUR)"),
            "WindowAggregate…WindowAssign",
        ),
        (
            "SELECT window_time FROM TABLE(HOP(SIZE => INTERVAL '2' DAY, DATA => TABLE plain, TIMECOL => DESCRIPTOR(pt), \
             SLIDE => INTERVAL '1' DAY))",
            "(window_time TIMESTAMP_LTZ(3))",
        ),
    ]);
}

#[test]
fn statements_keep_the_catalog() {
    check(&[
        ("INSERT INTO target (name) VALUES ('a')", "Values Calc Sink (id BIGINT, name STRING)"),
        ("INSERT INTO target PARTITION (name = 'a') SELECT id FROM t", "Sink (id BIGINT, name STRING)"),
        (
            "EXECUTE STATEMENT SET BEGIN INSERT INTO target TABLE target; INSERT INTO target TABLE target; END",
            "Source Sink Sink",
        ),
        ("CREATE TABLE c AS SELECT id FROM t; DESCRIBE c", "Sink (id INT)\nid | INT | TRUE"),
        ("EXPLAIN CREATE TABLE c AS SELECT id FROM t; DESCRIBE c", "[c] unknown table"),
        (
            "CREATE TABLE c (n AS id + 1) LIKE t; DESC c",
            "ts | TIMESTAMP(3) *ROWTIME* | TRUE | ts\nn | INT | TRUE | AS id + 1",
        ),
        ("CREATE TABLE c (k INT PRIMARY KEY NOT ENFORCED); DESC c", "k | INT | FALSE | PRI(k)"),
        (
            "CREATE TEMPORARY VIEW t AS SELECT 1 a; SHOW VIEWS; DROP TEMPORARY VIEW t; SHOW TABLES",
            "t\nplain\nt\ntarget",
        ),
        ("SET 'pipeline.name' = 'mine'; SET", "pipeline.name | mine"),
    ]);
}
