//! The names by which saved state is found. A change to an expected text here loses users' state.

use expect_test::expect;
use fuseline_plan::{Operation, Phase};

use super::job;

const WINDOWS: &str = "FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '1' MINUTE)";

/// The uid and the column ids of each operator that has state, or is a source.
fn identities(parallelism: u32, script: &str) -> Vec<(String, Vec<String>)> {
    let operators = job(parallelism, script).vertices.into_iter().flat_map(|vertex| vertex.operators);
    let stateful = operators.filter(|operator| match &operator.operation {
        Operation::Aggregate(plan) => plan.phase != Phase::Partial,
        Operation::WindowAggregate(plan) => plan.phase != Phase::Partial,
        other => matches!(other, Operation::Source(_) | Operation::Rolling(_) | Operation::Watermark(_)),
    });
    stateful.map(|operator| (operator.uid, operator.column_ids)).collect()
}

/// Whether the edited script would find all the state of the original.
fn finds_state(original: &str, edited: &str) -> bool {
    let edited = identities(4, edited);
    identities(1, original).iter().all(|(uid, columns)| {
        edited.iter().any(|(other, others)| other == uid && columns.iter().all(|column| others.contains(column)))
    })
}

#[test]
fn identities_never_change() {
    let scripts = [
        "SELECT a, COUNT(*), SUM(b), COUNT(DISTINCT s) FILTER (WHERE b > 1) FROM t GROUP BY a".into(),
        "SELECT MAX(CASE WHEN s IN ('x', 'y') OR NOT b IS NULL THEN -a * 1.5 ELSE COALESCE(a / 2, b % 3) END),
                MIN(UPPER(CAST(a + b - 1 AS STRING))), AVG(TRY_CAST(s AS DOUBLE) + 1e0) FROM t"
            .into(),
        "SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n FROM (SELECT a FROM t UNION ALL SELECT price FROM bid) GROUP BY a)
         GROUP BY n"
            .into(),
        format!("SELECT SUM(price) {WINDOWS} GROUP BY EXTRACT(HOUR FROM ts), window_start, window_end"),
        "sequence(1, 9) |> map(n % 2 as k, n) |> key_by(k) |> sum(n) |> print();".into(),
    ];
    let line = |(uid, columns): (String, Vec<String>)| format!("{uid}: [{}]\n", columns.join(" "));
    let shown = scripts.map(|script: String| identities(1, &script).into_iter().map(line).collect::<String>());
    expect![[r#"
        source-53c54d2078faeba5: []
        aggregate-ff8e65c52ad54e4b: [6e6259ca8d818d47 30ead8b084cf1dbe 57a4513a6acb88a0 93bb3313dc769d05]

        source-53c54d2078faeba5: []
        aggregate-713595319ebf5b4c: [19fe3ad1e8780393 8325aecf22a29f30 cde3f9fd47330460]

        source-53c54d2078faeba5: []
        source-38c7eea8cb954195: []
        aggregate-420927cebf7c3a28: [e276b1a1bbd95548 30ead8b084cf1dbe]
        aggregate-2caa89e223a2f166: [30ead8b084cf1dbe 30ead8b084cf1dbe-2]

        source-38c7eea8cb954195: []
        window-51c21de1430d1624: [187a03eaf1abad24 04c71907fb26d34b de44d2b132bffb07 87779a12f5cd2c5b 52ebe5cac7738f9e]

        source-8b5cfe33dc5cedcf: []
        rolling-fd6e274a1b7a86b0: [8c8f7387e27b1f3d e17c951ddd5cecb9]
    "#]]
    .assert_eq(&shown.join("\n"));
}

#[test]
fn an_edit_that_keeps_the_meaning_keeps_the_state() {
    let original = "SELECT a + 1, SUM(b * 2) FROM t GROUP BY a + 1";
    for edited in [
        original,
        "SELECT MAX(s), COUNT(DISTINCT s), SUM(b * 2) AS total FROM t WHERE s <> '' GROUP BY a + 1 HAVING COUNT(*) > 1",
        "SELECT SUM(c), k FROM (SELECT s, b * 2 AS c, a + 1 AS k FROM t) WHERE c > 0 GROUP BY k",
        "SET 'pipeline.operator-chaining.enabled' = 'false'; SELECT SUM(b * 2) FROM t GROUP BY a + 1",
        "SELECT SUM(b * 2) FROM t /*+ OPTIONS('scan.parallelism' = '2') */ GROUP BY a + 1",
        "EXECUTE STATEMENT SET BEGIN
           INSERT INTO screen SELECT a + 1, SUM(b * 2) FROM t GROUP BY a + 1;
           INSERT INTO file SELECT a, b FROM t;
         END",
    ] {
        assert!(finds_state(original, edited), "{edited}");
    }
    let windowed = |filter| format!("SELECT SUM(price) {WINDOWS} {filter} GROUP BY bidder, window_start, window_end");
    for filter in ["", "WHERE note <> ''", "WHERE window_end > ts"] {
        assert!(finds_state(&windowed(""), &windowed(filter)), "{filter}");
    }
}

#[test]
fn an_edit_that_changes_the_meaning_finds_no_state() {
    let original = "SELECT SUM(b) FROM t GROUP BY a";
    for edited in [
        "SELECT SUM(a) FROM t GROUP BY a",
        "SELECT SUM(b) FROM (SELECT a, b + 1 AS b FROM t) GROUP BY a",
        "SELECT SUM(DISTINCT b) FROM t GROUP BY a",
        "SELECT SUM(b) FILTER (WHERE b > 0) FROM t GROUP BY a",
        "SELECT AVG(b) FROM t GROUP BY a",
        "SELECT SUM(b) FROM t GROUP BY a, s",
        "SELECT SUM(b) FROM (SELECT b AS a, b FROM t) GROUP BY a",
        "SELECT SUM(b) FROM t /*+ OPTIONS('path' = 'other.csv') */ GROUP BY a",
        "SELECT SUM(b) FROM (SELECT * FROM t UNION ALL SELECT * FROM t) GROUP BY a",
        "SELECT SUM(b) FROM (SELECT DISTINCT a, b FROM t) GROUP BY a",
    ] {
        assert!(!finds_state(original, edited), "{edited}");
    }
    let columns = identities(1, "SELECT SUM(RAND()), SUM(x) FROM (SELECT RAND() AS x FROM t)").remove(1).1;
    assert_ne!(columns[0], columns[1]);
    let windowed = format!("SELECT SUM(price) {WINDOWS} GROUP BY window_start, window_end");
    assert!(!finds_state(&windowed, &windowed.replace("'1' MINUTE", "'2' MINUTE")));
}
