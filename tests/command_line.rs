//! Options, settings and the formats of results.

use expect_test::{Expect, expect};

use crate::support::{Running, finish, fuseline, run};

const AWKWARD: &str = "SELECT * FROM (VALUES (1, 2.50, 'a,\"b\"', ARRAY[1]), (20, NULL, U&'東\\0009\\001b', NULL), (3, 0.1, '', ARRAY[2, 3]))
    AS t (id, price, note, parts)";

fn check_format(format: &str, expected: &Expect) {
    expected.assert_eq(&run(&["--format", format], AWKWARD).output().replace('\x1b', "␛").replace('\t', "␉"));
}

#[test]
fn each_format_keeps_awkward_text_apart_from_its_own_marks() {
    check_format(
        "table",
        &expect![[r#"
        +----+-------+------------+--------+
        | id | price | note       | parts  |
        +----+-------+------------+--------+
        |  1 |  2.50 | a,"b"      | [1]    |
        | 20 |  NULL | 東\t\u{1b} | NULL   |
        |  3 |  0.10 |            | [2, 3] |
        +----+-------+------------+--------+
    "#]],
    );
    check_format(
        "csv",
        &expect![[r#"
        id,price,note,parts
        1,2.50,"a,""b""",[1]
        20,,東␉␛,
        3,0.10,"","[2, 3]"
    "#]],
    );
    check_format(
        "jsonl",
        &expect![[r#"
        {"id":1,"price":2.50,"note":"a,\"b\"","parts":[1]}
        {"id":20,"price":null,"note":"東\t\u001b","parts":null}
        {"id":3,"price":0.10,"note":"","parts":[2,3]}
    "#]],
    );
    check_format(
        "changelog",
        &expect![[r#"
        op␉id␉price␉note␉parts
        +I␉1␉2.50␉a,"b"␉[1]
        +I␉20␉\N␉東\t␛␉\N
        +I␉3␉0.10␉␉[2, 3]
    "#]],
    );
}

#[test]
fn a_bounded_query_prints_its_final_table_and_a_changelog_every_change() {
    let query = "SELECT COUNT(*) AS n FROM (VALUES (1), (2))";
    assert_eq!(run(&["--format=csv", "-Dpipeline.batch-size=1"], query).output(), "n\n2\n");
    assert!(run(&["--format=changelog"], query).output().starts_with("op\tn\n+I\t"));
}

#[test]
fn an_unbounded_query_prints_changes_as_they_come() {
    let script =
        "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '20'); SELECT COUNT(*) AS n FROM t";
    let job = Running::script(&["--format=csv"], script);
    assert_eq!(job.line(), "op,n");
    assert_eq!([(); 3].map(|()| job.line()[..2].to_string()), ["+I", "-U", "+U"]);
}

#[test]
fn each_level_of_the_precedence_beats_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.yaml");
    std::fs::write(&config, "\u{feff}parallelism:\r\n  default: 3\r\npipeline.jit: true\r\n").unwrap();
    let slots = |options: &[&str], set: &str, annotation: &str| {
        let mut command = fuseline(&["explain", "--format=json", "--lang=flow", "-", "--config"]);
        let script = format!("{set} sequence(1, 9) {annotation} |> discard() {annotation};");
        let plan = finish(command.arg(&config).args(options), script).output();
        serde_json::from_str::<serde_json::Value>(&plan).unwrap()["slots"].as_u64().unwrap()
    };
    let set = "set 'parallelism.default' = '5';";
    assert_eq!(slots(&[], "", ""), 3);
    assert_eq!(slots(&["-p4"], "", ""), 4);
    assert_eq!(slots(&["-p4"], set, ""), 5);
    assert_eq!(slots(&["-p4"], set, "@parallelism(6)"), 6);
}

#[test]
fn a_foreign_setting_gets_a_notice_and_wrong_usage_status_2() {
    assert!(run(&["-Dpipeline.git=false"], "SELECT 1").errors(0).contains("'pipeline.jit'"));
    assert!(run(&["-Dpipeline.jit=maybe"], "SELECT 1").errors(2).contains("true or false"));
    assert!(run(&["--workers=0"], "SELECT 1").errors(2).contains("--workers"));
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let script = "\u{feff}-- é\r\nSELECT 'é' AS e;\r\n";
    let utf16: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [script.as_bytes(), &utf16] {
        assert_eq!(finish(&mut fuseline(&["run", "--format=csv", "-"]), saved).output(), "e\né\n");
    }
    let latin1 = finish(&mut fuseline(&["run", "-"]), b"SELECT 1;\nSELECT '\xe9';");
    assert!(latin1.errors(1).contains("line 2: the text is not UTF-8"));
}

#[test]
fn explain_opens_no_source_and_runs_nothing() {
    let script = "CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = 'nowhere', 'format' = 'csv');
        SELECT 1 / 0; SELECT n * 2 FROM t WHERE n > 1;";
    let explain = |option: &str| finish(&mut fuseline(&["explain", option, "-"]), script).output();
    assert!(explain("--format=dot").starts_with("digraph"));
    assert!(explain("--ir").contains("block0"));
    assert_eq!(explain("--format=text"), run(&[], &script.replace("SELECT 1 / 0;", "EXPLAIN")).output());
}
