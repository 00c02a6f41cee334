//! Chains and slot groups of flow scripts, by the rules of Flink's DataStream API.

use expect_test::expect;

use super::check;

#[test]
fn every_stage_stays_an_operator() {
    check(
        2,
        "socket('localhost', 7777) |> flat_map(split(line, ' ') as word) |> map(word, 1 as n)
         |> filter(true) |> key_by(word) |> sum(n) |> print();",
        expect![[r#"
            chain-1 x1 in default
              socket: socket · raw · localhost; reads line
            chain-2 x2 in default
              <- REBALANCE() from socket: parallelism changes from 1 to 2
              flat_map: UNNEST(SPLIT(line, ' ')) AS word
              map: SELECT word, 1 AS n
              filter: SELECT word, n
            chain-3 x2 in default
              <- HASH(word) from filter: rows with the same key must meet in one subtask
              sum: rolling sum(n) by word; state: unbounded, as no TTL is set
              print: print; writes word, n
        "#]],
    );
}

#[test]
fn each_switch_gives_its_reason() {
    check(
        1,
        "sequence(1, 9) |> map(n) @start_new_chain |> map(n) @disable_chaining |> map(n)
         |> map(n) @slot_sharing_group('g') |> print();",
        expect![[r#"
            chain-1 x1 in default
              sequence: datagen; reads n
            chain-2 x1 in default
              <- FORWARD() from sequence: map has @start_new_chain
              map: SELECT n
            chain-3 x1 in default
              <- FORWARD() from map: map #2 has @disable_chaining
              map #2: SELECT n
            chain-4 x1 in default
              <- FORWARD() from map #2: map #2 has @disable_chaining
              map #3: SELECT n
            chain-5 x1 in g
              <- FORWARD() from map #3: the slot sharing group changes from default to g
              map #4: SELECT n
              print: print; writes n
        "#]],
    );
    check(
        1,
        "set 'pipeline.operator-chaining.enabled' = 'false'; sequence(1, 9) |> print();",
        expect![[r#"
            chain-1 x1 in default
              sequence: datagen; reads n
            chain-2 x1 in default
              <- FORWARD() from sequence: pipeline.operator-chaining.enabled is false
              print: print; writes n
        "#]],
    );
}

#[test]
fn a_union_decides_each_edge_alone_and_mixed_groups_go_back_to_the_default() {
    check(
        2,
        "let wide = sequence(1, 9) @name('wide') @parallelism(3) @slot_sharing_group('g');
         sequence(1, 9) @slot_sharing_group('h') |> union(wide) |> print();",
        expect![[r#"
            chain-1 x3 in g
              wide: datagen; reads n
            chain-2 x2 in h
              sequence: datagen; reads n
            chain-3 x2 in default
              <- FORWARD() from sequence: print reads a union of 2 streams
              <- REBALANCE() from wide: parallelism changes from 3 to 2
              print: print; writes n
        "#]],
    );
}

#[test]
fn the_last_partitioner_wins() {
    check(
        2,
        "let s = sequence(1, 9) |> shuffle(); s |> union(s) |> rebalance() |> broadcast() |> print();",
        expect![[r#"
            chain-1 x2 in default
              sequence: datagen; reads n
            chain-2 x2 in default
              <- BROADCAST() from sequence: the script asks for broadcast()
              <- BROADCAST() from sequence: the script asks for broadcast()
              print: print; writes n
        "#]],
    );
}

#[test]
fn a_window_without_a_key_is_serial() {
    check(
        2,
        "from(bid) |> window(tumble(INTERVAL '1' MINUTE)) |> aggregate(count(*) as n) |> print();",
        expect![[r#"
            chain-1 x2 in default
              from(bid): filesystem · csv · bid.csv; reads ts (1 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
            chain-2 x1 in default
              <- GLOBAL() from from(bid): the script asks for global()
              aggregate: TUMBLE 1 min on ts; COUNT(*) AS n; state: bounded by the watermark
              Project: SELECT n
            chain-3 x2 in default
              <- REBALANCE() from Project: parallelism changes from 1 to 2
              print: print; writes n
        "#]],
    );
}

#[test]
fn a_keyed_window_gets_its_hash_at_its_own_parallelism() {
    check(
        2,
        "from(bid) |> key_by(auction % 7) |> window(tumble(INTERVAL '1' MINUTE))
         |> aggregate(sum(price) + 1 as n) @parallelism(3) |> print();",
        expect![[r#"
            chain-1 x2 in default
              from(bid): filesystem · csv · bid.csv; reads auction, price, ts (3 of 5 columns); WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
            chain-2 x3 in default
              <- HASH(auction % 7) from from(bid): rows with the same key must meet in one subtask
              input of aggregate: SELECT price, ts, auction % 7
              aggregate: TUMBLE 1 min on ts; GROUP BY auction % 7; SUM(price); state: bounded by the watermark
              Project: SELECT `SUM(price)` + 1 AS n
            chain-3 x2 in default
              <- REBALANCE() from Project: parallelism changes from 3 to 2
              print: print; writes n
        "#]],
    );
}

#[test]
fn impossible_topologies_are_refused() {
    check(
        2,
        "sequence(1, 9) |> forward() |> print() @parallelism(3);",
        expect![[r#"
            error: `forward()` needs equal parallelism, but `sequence` has 2 and `print` has 3
            help: give both the same `@parallelism`, or use `rescale()` or `rebalance()`
        "#]],
    );
    check(
        2,
        "socket('localhost', 7777) @parallelism(2) |> print();",
        expect![[r#"
            error: `socket` cannot have parallelism 2: only one subtask can read this source
            help: leave it at 1; the operators after it can be parallel
        "#]],
    );
    check(
        2,
        "sequence(1, 9) |> key_by(n) |> rebalance() |> print();",
        expect![[r#"
            error: `rebalance()` cannot follow `key_by`
            help: remove one of the two
        "#]],
    );
    check(
        2,
        "sequence(1, 9) |> print() @parallelism(0);",
        expect![[r#"
            error: parallelism cannot be 0
            help: use a number from 1 to 32768
        "#]],
    );
    check(
        2,
        "sequence(1, 9) |> print() @parallelism(32769);",
        expect![[r#"
            error: parallelism cannot be 32769
            help: use a number from 1 to 32768
        "#]],
    );
    check(
        2,
        "sequence(1, 9) @uid('x') |> print() @uid('x');",
        expect![[r#"
            error: two operators have the uid `x`
            help: a uid names one operator's state; give each its own
        "#]],
    );
}
