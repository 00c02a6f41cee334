//! What the conformance cases cannot show of databases, ALTER, REPLACE and SHOW.

use crate::support::run;

const TABLE: &str = "CREATE TABLE t (id INT, twice AS id * 2, PRIMARY KEY (id) NOT ENFORCED)
    WITH ('connector' = 'datagen', 'password' = 'hunter2');";

fn output(script: &str) -> String {
    run(&["--format=csv"], script).output()
}

#[test]
fn a_name_with_a_database_finds_its_own_table_among_two_of_one_name() {
    let script = "CREATE DATABASE d; CREATE VIEW d.v (x) AS VALUES (1), (2); CREATE VIEW v (x) AS VALUES (2), (3);
        WITH v (x) AS (VALUES (9))
        SELECT d.v.* FROM d.v WHERE EXISTS (SELECT 1 FROM default_database.v WHERE default_database.v.x = d.v.x)";
    assert_eq!(output(script).lines().skip(1).collect::<Vec<_>>(), ["2"]);
}

#[test]
fn replace_changes_the_declaration_and_keeps_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        format!("WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'json')", folder.path().display());
    let script = format!(
        "CREATE OR REPLACE TABLE o {options} AS SELECT 1 AS a, 2 AS b;
        REPLACE TABLE o {options} AS SELECT 1 AS a; SELECT * FROM o"
    );
    assert_eq!(output(&script), "a\n1\n1\n");
}

#[test]
fn show_create_gives_a_definition_without_its_secrets() {
    let shown = output(&format!("{TABLE} ALTER TABLE t ADD `it``s` ARRAY<INT> FIRST; SHOW CREATE TABLE t"));
    expect_test::expect![[r#"
        result
        "CREATE TABLE `default_catalog`.`default_database`.`t` (
          `it``s` ARRAY<INT>,
          `id` INT,
          `twice` AS id * 2,
          PRIMARY KEY (`id`) NOT ENFORCED
        )
        WITH (
          'connector' = 'datagen',
          'password' = '******'
        )"
    "#]]
    .assert_eq(&shown);
}

#[test]
fn mistakes_are_named() {
    for (script, message) in [
        ("CREATE DATABASE d; USE d; TABLE t", "did you mean `default_catalog`.`default_database`.`t`?"),
        ("TABLE nowhere.t", "unknown database `nowhere`"),
        ("CREATE CATALOG c WITH ('type' = 'hive')", "a catalog that is not in memory"),
        ("REPLACE TABLE u AS SELECT 1", "no table `u` to replace"),
        ("CREATE OR REPLACE VIEW t AS SELECT 1", "the table `t` already exists"),
        ("CREATE TABLE u (a, b)", "give each column a type"),
        (
            "CREATE TABLE u (a) WITH ('connector' = 'blackhole') AS SELECT 1 a, 2 b",
            "no place for the query's column `b`",
        ),
        ("ALTER VIEW t RENAME TO u", "`t` is a table, and a view is needed"),
        ("CREATE VIEW v AS TABLE t; ALTER VIEW v AS TABLE v", "reads itself"),
        ("CREATE VIEW v AS TABLE t; ALTER TABLE t RENAME TO v", "the view `v` already exists"),
        ("ALTER TABLE t ADD id INT", "`id` is named twice"),
        ("ALTER TABLE t ADD PRIMARY KEY (id) NOT ENFORCED", "already has a primary key"),
        ("ALTER TABLE t DROP WATERMARK", "has no watermark"),
        ("SELECT id.* FROM (VALUES 1) AS v (id)", "needs a table or a ROW"),
    ] {
        let errors = run(&[], &format!("{TABLE} {script}")).errors(1);
        assert!(errors.contains(message) && !errors.contains("hunter2"), "{script}: {errors}");
    }
}
