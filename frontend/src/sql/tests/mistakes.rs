use super::{check, outcome};

#[test]
fn a_syntax_error_has_its_place_and_remedy() {
    check(&[
        ("SELEKT 1", "[SELEKT]…did you mean `SELECT`?"),
        ("SELECT id FORM t", "[FORM]…did you mean `FROM`?"),
        ("SELECT * FORM t", "[FORM]…did you mean `FROM`?"),
        ("SELECT id FROM t WHER id > 1", "[WHER]…did you mean `WHERE`?"),
        ("SELECT id FROM t GROUP id", "[id] expected BY"),
        ("SELECT id + FROM t", "[FROM] expected an expression"),
        ("SELECT id, FROM t", "[FROM]…remove the comma"),
        ("SELECT 'é',\r\n\t\"ü\" FROM t", "[\"ü\"]…single quotes, 'ü'"),
        ("SELECT 1 AS value", "[value]…backticks: `value`"),
        ("SELECT user FROM t", "[user]…backticks: `user`"),
        ("CREATE TABLE a (timestamp INT)", "[timestamp]…backticks"),
        ("CREATE TABLE a (x STIRNG)", "[STIRNG]…did you mean `STRING`?"),
        ("CREATE TABLE a (x INT,)", "[)]…remove the last comma"),
        ("CREATE TABLE a (x INT)\nSELECT 1", "[)] missing semicolon before `SELECT`"),
        ("SELECT * FROM t\nCREATE VIEW v AS SELECT 1", "[t] missing semicolon before `CREATE`"),
        ("SELECT * FROM (SELECT * FROM (SELECT id a 7 FROM t))", "[7]"),
        ("SELECT CASE WHEN TRUE THEM 1 END", "[THEM]…did you mean `THEN`?"),
        ("SELECT COUNT(*) FILTER FROM t", "[FROM] expected `(WHERE condition)`"),
        ("SELECT INTERVAL '5 seconds'", "the unit follows the quotes"),
        ("SELECT 1; SELECT 'open", "Sink (EXPR$0 INT)\n['] this string is never closed"),
        ("SELECT * FROM t a /*+ OPTIONS('a' = 'b') */", "OPTIONS hint cannot stand here"),
    ]);
}

#[test]
fn a_wrong_name_or_type_has_its_place_and_remedy() {
    check(&[
        ("SELECT nmae FROM t", "[nmae] unknown column…did you mean `name`?"),
        ("SELECT id + 1 AS more FROM t WHERE more > 2", "[more]…cannot read its own aliases"),
        ("SELECT ID FROM t", "[ID]…case-sensitive"),
        ("SELECT * FROM traget", "[traget] unknown table…did you mean `target`?"),
        ("SELECT CONUT(*) FROM t", "[CONUT] unknown function…did you mean `COUNT`?"),
        ("SELECT 1, (id + 1) * TRUE FROM t", "[(id + 1) * TRUE]"),
        ("SELECT 1 + id, name FROM t GROUP BY name", "[id]…neither grouped nor aggregated"),
        ("SELECT id FROM t WHERE SUM(id) > 1", "[SUM(id)]…HAVING"),
        ("SELECT * FROM t /*+ OPTIONS('colour' = 'red') */", "['colour' = 'red'] unknown option"),
        ("CREATE TABLE a (x INT) WITH ('colour' = ''); SHOW TABLES; TABLE a", "a\n…['colour' = ''] unknown option"),
        ("INSERT INTO target SELECT name, name FROM t", "the column `id` of `target` is BIGINT"),
        ("CREATE TEMPORARY VIEW t AS SELECT * FROM t; TABLE t", "the view `t` reads itself"),
        (
            "SELECT * FROM TUMBLE(TABLE plain, DESCRIPTOR(ts), INTERVAL '1' DAY)",
            "[ts]…WATERMARK FOR ts AS ts - INTERVAL '5' SECOND…`plain`",
        ),
        ("SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '0' DAY)", "[INTERVAL '0' DAY]…above zero"),
    ]);
}

#[test]
fn what_is_missing_is_refused_by_name() {
    check(&[
        ("SELECT * FROM t JOIN plain", "[plain] this join has no condition"),
        ("SELECT id IN (SELECT 1, 2) FROM t", "this subquery has 2 columns, but must have 1"),
        ("SELECT * FROM t, t", "[t] FROM has two tables with the name `t`"),
        ("SELECT MAX(id ORDER BY -id) FROM t", "a clause among the arguments of a call is not supported"),
        ("SELECT TOP 1 id FROM t", "TOP is not part of Flink SQL"),
        ("SELECT id FROM t FOR UPDATE", "FOR UPDATE"),
    ]);
}

#[test]
fn a_damaged_statement_is_refused_at_some_place_or_still_works() {
    let statements = [
        "WITH w ( a ) AS ( VALUES ( - 1 ) ) SELECT w . * , CASE a WHEN 1 , 2 THEN CAST ( a AS ROW < b INT > ) END FROM w",
        "SELECT tags [ 1 ] , COUNT ( * ) FILTER ( WHERE id IN ( 1 ) ) FROM t , UNNEST ( tags ) u GROUP BY tags [ 1 ]",
        "SELECT * FROM TABLE ( TUMBLE ( DATA => TABLE t , DESCRIPTOR ( ts ) , INTERVAL '1' DAY ) ) UNION ALL TABLE t",
        "INSERT INTO target /*+OPTIONS('a'='b')*/ PARTITION ( name = 'a' ) ( id ) SELECT EXTRACT ( DAY FROM ts ) FROM t",
        "CREATE TABLE c ( n AS id + 1 , WATERMARK FOR ts AS ts ) WITH ( 'a' = 'b' ) LIKE t ( EXCLUDING WATERMARKS )",
    ];
    for statement in statements {
        let words: Vec<_> = statement.split(' ').collect();
        for at in 0..words.len() {
            for damage in ["", "(", ")", ",", ".", "*", "'s'", "x", "NULL", "SELECT", "( )", ";", "`", ":", "1"] {
                let script = format!("{} {damage} {}", words[..at].join(" "), words[at + 1..].join(" "));
                let outcome = outcome(&script);
                assert!(!outcome.contains("[nowhere]"), "{script}: {outcome}");
            }
        }
    }
}
