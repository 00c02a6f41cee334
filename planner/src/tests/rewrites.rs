//! What the rewrites do, and what they must leave alone.

use expect_test::expect;

use super::check;

#[test]
fn constants_fold_and_the_source_reads_and_keeps_only_what_is_needed() {
    check(
        1,
        "SELECT price * (2 + 3) AS p FROM (SELECT *, UPPER(note) AS n FROM bid) WHERE auction > 1 + 1",
        expect![[r#"
            chain-1 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads auction, price, ts (3 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND; WHERE auction > 2
              Project: SELECT price * 5 AS p
              Collect: returns p
        "#]],
    );
}

#[test]
fn counting_reads_no_column() {
    check(
        1,
        "SELECT COUNT(*) AS n FROM t WHERE 1 = 1",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads no columns (0 of 3 columns)
            chain-2 x1 in default
              <- GLOBAL() from Source(t): one subtask must see every row
              Aggregate: COUNT(*) AS n; state: unbounded, as no TTL is set
              Collect: returns n
        "#]],
    );
}

#[test]
fn unused_aggregate_calls_are_dropped() {
    check(
        1,
        "SELECT high FROM (SELECT a, MIN(s) AS low, MAX(b) AS high FROM t GROUP BY a)",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads a, b (2 of 3 columns)
            chain-2 x1 in default
              <- HASH(a) from Source(t): rows with the same key must meet in one subtask
              Aggregate: GROUP BY a; MAX(b) AS high; state: unbounded, as no TTL is set
              Project: SELECT high
              Collect: returns high
        "#]],
    );
}

#[test]
fn a_null_filter_still_shields_a_later_one_that_can_fail() {
    check(
        1,
        "SELECT a FROM (SELECT * FROM t WHERE b > 0) WHERE CAST(s AS INT) > 1",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads a, b, s; WHERE NOT ((b > 0) IS DISTINCT FROM TRUE) AND CAST(s AS INT) > 1
              Project: SELECT a
              Collect: returns a
        "#]],
    );
}

#[test]
fn a_random_value_is_not_computed_twice() {
    check(
        1,
        "SELECT r FROM (SELECT RAND() AS r FROM t) WHERE r < 0.5",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads no columns (0 of 3 columns)
              Project: SELECT RAND() AS r
              Filter: WHERE r < 0.5
              Collect: returns r
        "#]],
    );
}

#[test]
fn a_filter_passes_through_unions_into_every_source() {
    check(
        1,
        "SELECT a FROM (SELECT a, b FROM t UNION ALL SELECT price, price FROM bid UNION ALL SELECT b, a FROM t)
         WHERE b > 7",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads a, b (2 of 3 columns)
              Filter: SELECT a; WHERE b > 7
              Filter #2: SELECT b AS a; WHERE a > 7
            chain-2 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads price, ts (2 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND; WHERE price > 7
              Project: SELECT price AS a
            chain-3 x1 in default
              <- FORWARD() from Filter: Collect reads a union of 3 streams
              <- FORWARD() from Project: Collect reads a union of 3 streams
              <- FORWARD() from Filter #2: Collect reads a union of 3 streams
              Collect: returns a
        "#]],
    );
}

#[test]
fn a_shared_source_keeps_what_any_reader_needs() {
    check(
        1,
        "let rows = from(t);
         rows |> filter(a > 0) |> map(a) |> print();
         rows |> map(s) |> print();",
        expect![[r#"
            chain-1 x1 in default
              from(t): filesystem · csv · t.csv; reads a, s (2 of 3 columns)
              filter: SELECT a; WHERE a > 0
              map: SELECT a
              map #2: SELECT s
              print: print; writes a
              print #2: print; writes s
        "#]],
    );
}

#[test]
fn a_hop_aggregate_reads_unassigned_rows() {
    check(
        1,
        "SELECT window_end, bidder, SUM(price) AS total
         FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '1' MINUTE)
         WHERE price > 0 GROUP BY window_start, window_end, bidder",
        expect![[r#"
            chain-1 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads bidder, price, ts (3 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND; WHERE price > 0
            chain-2 x1 in default
              <- HASH(bidder) from Source(bid): rows with the same key must meet in one subtask
              WindowAggregate: HOP 1 min every 5 s on ts; GROUP BY bidder; SUM(price) AS total; state: bounded by the watermark
              Project: SELECT window_end, bidder, total
              Collect: returns window_end, bidder, total
        "#]],
    );
}

#[test]
fn a_filter_on_the_window_keeps_the_assignment() {
    check(
        1,
        "SELECT window_end, COUNT(*) AS n FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '5' SECOND, INTERVAL '1' MINUTE)
         WHERE ts > window_start GROUP BY window_start, window_end",
        expect![[r#"
            chain-1 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads ts (1 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
              WindowAssign: HOP 1 min every 5 s on ts
              Filter: SELECT window_end; WHERE ts > window_start
            chain-2 x1 in default
              <- GLOBAL() from Filter: one subtask must see every row
              WindowAggregate: HOP 1 min every 5 s already assigned by window_end; COUNT(*) AS n; state: bounded by the watermark
              Project: SELECT window_end, n
              Collect: returns window_end, n
        "#]],
    );
}

#[test]
fn processing_time_windows_must_be_read_directly() {
    check(
        1,
        "SELECT COUNT(*) AS n FROM TUMBLE(TABLE bid, DESCRIPTOR(pt), INTERVAL '1' MINUTE)
         GROUP BY window_start, window_end",
        expect![[r#"
            chain-1 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads ts (1 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
              Project: SELECT no columns
            chain-2 x1 in default
              <- GLOBAL() from Project: one subtask must see every row
              WindowAggregate: TUMBLE 1 min on processing time; COUNT(*) AS n; state: bounded by the clock
              Project #2: SELECT n
              Collect: returns n
        "#]],
    );
    check(
        1,
        "SELECT COUNT(*) AS n FROM TUMBLE(TABLE bid, DESCRIPTOR(pt), INTERVAL '1' MINUTE)
         WHERE ts > window_start GROUP BY window_start, window_end",
        expect![[r#"
            error: an aggregate over processing-time windows must read them directly
            help: use `window_start` and `window_end` only in GROUP BY, HAVING and the select list, outside aggregate calls, and do the rest before the window; or window on event time
        "#]],
    );
}

#[test]
fn a_lone_tumble_becomes_arithmetic() {
    check(
        1,
        "SELECT auction, window_start FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '1' MINUTE)",
        expect![[r#"
            chain-1 x1 in default
              Source(bid): filesystem · csv · bid.csv; reads auction, ts (2 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
              Project: SELECT auction, WINDOW_START(ts, INTERVAL '1' MINUTE) AS window_start
              Collect: returns auction, window_start
        "#]],
    );
}
