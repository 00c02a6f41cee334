//! The shell, fed through a pipe.

use expect_test::expect;

use crate::support::{Running, finish, fuseline, signal};

#[test]
fn it_takes_both_languages_over_several_lines_and_remembers_definitions() {
    let input = "\
        -- a comment\n\
        SET 'parallelism.default' = '1';\n\
        CREATE TABLE t (n INT) WITH ('connector' = 'datagen',\n\
          'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '2');\n\
        SHOW TABLES;\n\
        SELECT 'a;\n\nb' AS text;\n\
        let doubled = from(t)\n  |> map(n * 2 as n);\n\
        doubled |> print();\n\
        quit\n\
        SELECT 'never';\n";
    expect![[r#"
        +------------+
        | table name |
        +------------+
        | t          |
        +------------+
        +---------+
        | text    |
        +---------+
        | a;\n\nb |
        +---------+
        2
        4
    "#]]
    .assert_eq(&finish(&mut fuseline(&[]), input).output());
}

#[test]
fn it_goes_on_after_an_error() {
    let finished = finish(&mut fuseline(&["--format=csv"]), "SELECT nothing;\nSELECT 1 AS n");
    assert_eq!(finished.stdout, "n\n1\n");
    assert!(finished.errors(1).contains("nothing"));
}

#[test]
fn ctrl_c_cancels_the_query_and_not_the_shell() {
    let mut shell = Running::start(&mut fuseline(&["--format=csv"]));
    shell.type_in(
        "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '10');\nSELECT * FROM t;\n",
    );
    assert_eq!(shell.line(), "n");
    signal(shell.id(), libc::SIGINT);
    assert_eq!(shell.error_line(), "canceled");
    shell.type_in("SELECT 'still here' AS answer;\n");
    assert!(shell.finish().output().ends_with("answer\nstill here\n"));
}
