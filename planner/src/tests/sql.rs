//! Change modes, exchanges and parallelism of SQL jobs.

use expect_test::expect;

use super::{check, job};

#[test]
fn a_group_by_is_hashed_even_at_parallelism_one() {
    check(
        1,
        "SELECT a, SUM(b) AS total FROM t GROUP BY a",
        expect![[r#"
            chain-1 x1 in default
              Source(t): filesystem · csv · t.csv; reads a, b (2 of 3 columns)
            chain-2 x1 in default
              <- HASH(a) from Source(t): rows with the same key must meet in one subtask
              Aggregate: GROUP BY a; SUM(b) AS total; state: unbounded, as no TTL is set
              Collect: returns a, total
        "#]],
    );
}

#[test]
fn a_global_aggregate_is_pre_aggregated_and_then_stays_serial() {
    check(
        4,
        "SELECT AVG(b) + 1 AS mean FROM t",
        expect![[r#"
            chain-1 x4 in default
              Source(t): filesystem · csv · t.csv; reads b (1 of 3 columns)
              PreAggregate: partial AVG(b)
            chain-2 x1 in default
              <- GLOBAL() from PreAggregate: one subtask must see every row
              Aggregate: merges the parts of AVG(b); state: unbounded, as no TTL is set
              Project: SELECT `AVG(b)` + 1 AS mean
              Collect: returns mean
        "#]],
    );
}

#[test]
fn a_window_aggregate_is_pre_aggregated() {
    check(
        2,
        "SELECT bidder, MAX(price) AS top FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
         GROUP BY window_start, window_end, bidder",
        expect![[r#"
            chain-1 x2 in default
              Source(bid): filesystem · csv · bid.csv; reads bidder, price, ts (3 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
              WindowPreAggregate: TUMBLE 1 min on ts; GROUP BY bidder; partial MAX(price)
            chain-2 x2 in default
              <- HASH(bidder) from WindowPreAggregate: rows with the same key must meet in one subtask
              WindowAggregate: TUMBLE 1 min from slices; GROUP BY bidder; merges the parts of top; state: bounded by the watermark
              Project: SELECT bidder, top
              Collect: returns bidder, top
        "#]],
    );
}

#[test]
fn a_maximum_over_updates_is_not_pre_aggregated() {
    check(
        2,
        "SELECT MAX(n) AS top FROM (SELECT a, COUNT(*) AS n FROM t GROUP BY a)",
        expect![[r#"
            chain-1 x2 in default
              Source(t): filesystem · csv · t.csv; reads a (1 of 3 columns)
              PreAggregate: GROUP BY a; partial COUNT(*)
            chain-2 x2 in default
              <- HASH(a) from PreAggregate: rows with the same key must meet in one subtask
              Aggregate: GROUP BY a; merges the parts of n; state: unbounded, as no TTL is set
              Project: SELECT n
            chain-3 x1 in default
              <- GLOBAL() from Project: one subtask must see every row
              Aggregate #2: MAX(n) AS top; state: unbounded, as no TTL is set
              Collect: returns top
        "#]],
    );
}

#[test]
fn values_keep_their_order() {
    check(
        4,
        "SELECT x + 1 AS y FROM (VALUES (1), (2)) AS v(x)",
        expect![[r#"
            chain-1 x1 in default
              Values: 2 rows of EXPR$0
              Project: SELECT EXPR$0 + 1 AS y
              Collect: returns y
        "#]],
    );
}

#[test]
fn work_after_a_socket_is_spread() {
    check(
        4,
        "SELECT UPPER(line) AS loud FROM lines",
        expect![[r#"
            chain-1 x1 in default
              Source(lines): socket · raw · localhost; reads line
            chain-2 x4 in default
              <- REBALANCE() from Source(lines): parallelism changes from 1 to 4
              Project: SELECT UPPER(line) AS loud
              Collect: returns loud
        "#]],
    );
}

#[test]
fn updates_are_never_rebalanced() {
    check(
        2,
        "INSERT INTO screen /*+ OPTIONS('sink.parallelism' = '3') */ SELECT a, COUNT(*) FROM t GROUP BY a",
        expect![[r#"
            chain-1 x2 in default
              Source(t): filesystem · csv · t.csv; reads a (1 of 3 columns)
              PreAggregate: GROUP BY a; partial COUNT(*)
            chain-2 x2 in default
              <- HASH(a) from PreAggregate: rows with the same key must meet in one subtask
              Aggregate: GROUP BY a; merges the parts of n; state: unbounded, as no TTL is set
            chain-3 x3 in default
              <- HASH(a) from Aggregate: parallelism changes from 2 to 3, and a retraction must follow its row
              Sink(screen): print; writes a, n
        "#]],
    );
    check(
        2,
        "from(accounts) |> map(balance) |> rebalance() |> print();",
        expect![[r#"
            chain-1 x2 in default
              from(accounts): filesystem · debezium-json · accounts.json; reads balance (1 of 2 columns)
              map: SELECT balance
            chain-2 x2 in default
              <- HASH(balance) from map: the script asks for rebalance(), and a retraction must follow its row
              print: print; writes balance
        "#]],
    );
}

#[test]
fn what_cannot_take_updates_names_their_cause() {
    check(
        1,
        "INSERT INTO file SELECT a, COUNT(*) FROM t GROUP BY a",
        expect![[r#"
            error: `file` can only append rows, but this result updates: the aggregate by `a` retracts its result whenever a row changes it
            help: write to an upsert sink or another that takes updates, such as `print` or a file with 'format' = 'debezium-json'; or aggregate over a window such as TUMBLE, grouped by `window_start` and `window_end`, which emits each result once; or, if every table is bounded, SET 'execution.runtime-mode' = 'batch', which writes only the final rows
        "#]],
    );
    check(
        1,
        "INSERT INTO file SELECT id, balance FROM accounts",
        expect![[r#"
            error: `file` can only append rows, but this result updates: the table `accounts` is a changelog, with updates and deletes
            help: write to an upsert sink or another that takes updates, such as `print` or a file with 'format' = 'debezium-json'; or read a table whose format only inserts; or, if every table is bounded, SET 'execution.runtime-mode' = 'batch', which writes only the final rows
        "#]],
    );
    check(
        1,
        "from(accounts) |> key_by(id) |> sum(balance) |> print();",
        expect![[r#"
            error: `sum` needs an append-only input, but this one updates: the table `accounts` is a changelog, with updates and deletes
            help: use SQL's GROUP BY, which takes updates; or read a table whose format only inserts
        "#]],
    );
}

#[test]
fn parallelism_is_bounded_by_the_key_groups() {
    check(
        9,
        "SET 'pipeline.max-parallelism' = '8'; SELECT a FROM t",
        expect![[r#"
            error: `Source(t)` has parallelism 9, above the maximum of 8
            help: lower the parallelism, or raise 'pipeline.max-parallelism'
        "#]],
    );
}

#[test]
fn the_default_number_of_key_groups_is_flinks() {
    for (parallelism, key_groups) in [(1, 128), (85, 128), (86, 256), (1_000, 2_048), (32_768, 32_768)] {
        assert_eq!(job(parallelism, "SELECT a FROM t").settings.max_parallelism, key_groups);
    }
}

#[test]
fn a_processing_time_window_over_updates_is_refused() {
    check(
        1,
        "CREATE TABLE changes (id INT, ts AS PROCTIME())
             WITH ('connector' = 'filesystem', 'format' = 'debezium-json', 'path' = 'changes.json');
         SELECT COUNT(*) FROM TUMBLE(TABLE changes, DESCRIPTOR(ts), INTERVAL '1' MINUTE)
         GROUP BY window_start, window_end",
        expect![[r#"
            error: a window on processing time, or in a flow, needs an append-only input, but this one updates: the table `changes` is a changelog, with updates and deletes
            help: use a plain GROUP BY on the rounded time, which takes updates; or read a table whose format only inserts
        "#]],
    );
}

#[test]
fn a_union_is_nullable_even_if_its_first_input_is_not() {
    let planned = job(1, "SELECT x + 1 FROM (SELECT 1 AS x UNION ALL SELECT a FROM t)");
    assert!(planned.input_columns(2, 0)[0].ty.nullable);
}
