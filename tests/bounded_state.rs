//! State that ends: a time to live, idle sources, and sources that wait for each other.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use crate::support::{Running, eventually, run};

const TIMED: &str = "s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts";

/// The definition of a table that the test writes to.
fn socket(name: &str, columns: &str, options: &str) -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let place = format!("'hostname' = '127.0.0.1', 'port' = '{}'", listener.local_addr().unwrap().port());
    (listener, format!("CREATE TABLE {name} ({columns}) WITH ('connector' = 'socket', {place}, {options});\n"))
}

fn sequence(name: &str, columns: &str, rows: u64, rate: u64, options: &str) -> String {
    let numbers = format!("'fields.s.kind' = 'sequence', 'fields.s.start' = '1', 'fields.s.end' = '{rows}'");
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'datagen', 'rows-per-second' = '{rate}', {numbers}{options});\n"
    )
}

fn send(peer: &mut TcpStream, line: &str) {
    peer.write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn printing(columns: &str, query: &str) -> String {
    format!("CREATE TABLE p ({columns}) WITH ('connector' = 'print'); INSERT INTO p {query};")
}

#[test]
fn an_expired_group_starts_again_and_ignores_the_retraction_of_what_it_forgot() {
    let (listener, table) = socket("t", "n INT", "'format' = 'debezium-json'");
    let query = printing("c BIGINT, m INT", "SELECT COUNT(DISTINCT n), MAX(n) FROM t");
    let job = Running::script(&["-p1", "-Dtable.exec.state.ttl=1ms"], &(table + &query));
    let mut peer = listener.accept().unwrap().0;
    send(&mut peer, r#"{"after":{"n":0},"op":"c"}"#);
    assert_eq!(job.line(), "+I[1, 0]");
    let mut n = 0;
    let restarted = eventually("the group expires", || {
        send(&mut peer, &format!(r#"{{"before":{{"n":{n}}},"after":{{"n":{}}},"op":"u"}}"#, n + 1));
        n += 1;
        Some(job.line()).filter(|line| line.starts_with("+I") || job.line().is_empty())
    });
    assert_eq!(restarted, format!("+I[1, {n}]"));
}

#[test]
fn a_join_forgets_rows_that_have_expired() {
    let (listener, table) = socket("t", "side STRING, n INT", "'format' = 'csv'");
    let side = |name: &str| format!("(SELECT n FROM t WHERE side = '{name}') {name}");
    let query =
        printing("l INT, r INT", &format!("SELECT l.n, r.n FROM {} FULL JOIN {} ON l.n = r.n", side("l"), side("r")));
    let job = Running::script(&["-p1", "-Dtable.exec.state.ttl=1ms"], &(table + &query));
    let (mut peer, mut n) = (listener.accept().unwrap().0, 0);
    let unmatched = eventually("a row expires before its match comes", || {
        n += 1;
        send(&mut peer, &format!("l,{n}"));
        assert_eq!(job.line(), format!("+I[{n}, null]"));
        send(&mut peer, &format!("r,{n}"));
        Some(job.line()).filter(|line| line.starts_with("+I") || job.line().is_empty())
    });
    assert_eq!(unmatched, format!("+I[null, {n}]"));
}

#[test]
fn a_hint_sets_the_time_to_live_of_one_aggregate() {
    let (listener, table) = socket("t", "n INT", "'format' = 'csv'");
    let query = printing("c BIGINT", "SELECT /*+ STATE_TTL('t' = '1 ms') */ COUNT(*) FROM t");
    let job = Running::script(&["-p1"], &(table + &query));
    let mut peer = listener.accept().unwrap().0;
    send(&mut peer, "0");
    assert_eq!(job.line(), "+I[1]");
    eventually("the group expires", || {
        send(&mut peer, "0");
        Some(job.line()).filter(|line| line == "+I[1]" || job.line().is_empty())
    });
}

#[test]
fn a_row_that_has_expired_is_no_second_row_of_a_subquery() {
    let (listener, table) = socket("t", "side STRING, n INT", "'format' = 'csv'");
    // The left row is written again and again, so it outlives the subquery's.
    let query = "SELECT n, (SELECT n FROM t WHERE side = 'r') FROM t WHERE side = 'l'";
    let job = Running::script(&["-p1", "-Dtable.exec.state.ttl=1s"], &(table + &printing("l INT, r INT", query)));
    let mut peer = listener.accept().unwrap().0;
    send(&mut peer, "r,1\nl,0");
    while job.line() != "+I[0, 1]" {}
    eventually("the subquery's row expires", || {
        send(&mut peer, "l,0");
        Some(job.line()).filter(|line| line == "+I[0, null]")
    });
    send(&mut peer, "r,2");
    drop(peer);
    job.finish().output();
}

#[test]
fn an_idle_source_lets_windows_close_and_its_late_rows_are_dropped() {
    for options in [&["-p1"][..], &["-p2", "--workers=2"]] {
        let (busy, first) = socket("busy", TIMED, "'format' = 'csv'");
        let (quiet, second) = socket("quiet", TIMED, "'format' = 'csv', 'scan.watermark.idle-timeout' = '50 ms'");
        let both = "CREATE VIEW v AS SELECT * FROM busy UNION ALL SELECT * FROM quiet;";
        let sums = "SELECT SUM(s) FROM TUMBLE(TABLE v, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end";
        let job = Running::script(options, &format!("{first}{second}{both}{}", printing("total BIGINT", sums)));
        let [mut busy, mut quiet] = [busy, quiet].map(|listener| listener.accept().unwrap().0);
        send(&mut busy, "1\n2\n11");
        assert!(job.line().ends_with("+I[3]"));
        send(&mut quiet, "5\n12");
        drop((busy, quiet));
        let finished = job.finish();
        assert!(finished.stderr.contains("late"), "{}", finished.stderr);
        assert!(finished.stdout.ends_with("+I[23]\n") && finished.stdout.lines().count() == 1, "{}", finished.stdout);
    }
}

#[test]
fn a_source_stays_within_its_drift_of_the_slowest() {
    let aligned = "'scan.watermark.alignment.group' = 'g', 'scan.watermark.alignment.max-drift' = '20 s'";
    let (listener, slow) = socket("slow", TIMED, &format!("'format' = 'csv', {aligned}"));
    let fast = sequence("fast", TIMED, 1_000, 1 << 30, &format!(", {aligned}"));
    let query = printing("s BIGINT", "SELECT s FROM fast UNION ALL SELECT -s FROM slow");
    let job = Running::script(&["-p1", "-Dpipeline.batch-size=1"], &format!("{slow}{fast}{query}"));
    let mut peer = listener.accept().unwrap().0;
    send(&mut peer, "100");
    while job.line() != "+I[121]" {}
    send(&mut peer, "99");
    let before: Vec<_> = std::iter::repeat_with(|| job.line()).take_while(|line| line != "+I[-99]").collect();
    assert!(before.iter().all(|line| line == "+I[-100]"), "{before:?}");
    drop(peer);
    assert_eq!(job.finish().output().lines().count(), 1_000 - 121);
}

/// Every row of the fast table is a group of its own, so all of them would need several times the memory.
#[test]
fn a_window_over_sources_of_unequal_speed_fits_the_same_memory_on_ten_times_the_input() {
    for rows in [100_000, 1_000_000] {
        let timed = |millis: &str| format!("s BIGINT, ts AS TO_TIMESTAMP_LTZ({millis}, 3), WATERMARK FOR ts AS ts");
        let tables = sequence("fast", &timed("s"), rows, 1 << 30, "") + &sequence("slow", &timed("s"), 4, 1, "");
        let both = "CREATE VIEW v AS SELECT * FROM fast UNION ALL SELECT * FROM slow;";
        let groups = "SELECT s FROM TUMBLE(TABLE v, DESCRIPTOR(ts), INTERVAL '1' SECOND)
            GROUP BY s, window_start, window_end HAVING MOD(MAX(s), 50000) = 0";
        let script = tables + both + &printing("s BIGINT", groups);
        let job = Running::script(&["-p1", "-Dtaskmanager.memory.process.size=64m"], &script);
        (1..=rows / 50_000).for_each(|step| assert_eq!(job.line(), format!("+I[{}]", step * 50_000)));
        job.finish().output();
    }
}

#[test]
fn explain_says_what_bounds_each_state() {
    let explain = |setting: &str, query: &str| {
        run(&[setting], &format!("{} EXPLAIN {query}", sequence("t", TIMED, 1, 1, ""))).output()
    };
    let (counts, ttl) = ("SELECT s, COUNT(*) FROM t GROUP BY s", "-Dtable.exec.state.ttl=36 h");
    let windows =
        "SELECT COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY window_start, window_end";
    assert!(explain("-p2", counts).contains("state: unbounded, as no TTL is set"));
    assert!(explain(ttl, counts).contains("state: bounded by a TTL of 36 h"));
    assert!(explain(ttl, windows).contains("state: bounded by the watermark"));
    let hinted = "SELECT /*+ STATE_TTL('a' = '2d', b = '0') */ a.s FROM t a JOIN t b ON a.s = b.s";
    assert!(explain(ttl, hinted).contains("the left is bounded by a TTL of 2 d; the right is unbounded"));
    let lookup = "SELECT b.s FROM (SELECT s, PROCTIME() AS p FROM t) a JOIN t FOR SYSTEM_TIME AS OF a.p b ON a.s = b.s";
    assert!(explain(ttl, lookup).contains("state: bounded by the size of the table"));
    let unknown = run(&[], "SELECT /*+ STATE_TTL('u' = '1d') */ COUNT(*) FROM (VALUES 1) AS t").errors(1);
    assert!(unknown.contains("STATE_TTL names `u`"), "{unknown}");
}

#[test]
fn a_stream_that_is_joined_with_a_bounded_table_is_not_kept() {
    let rows = 700_000;
    let query = "SELECT COUNT(*), MAX(pad) FROM (SELECT s % 2 AS k, LPAD(CAST(s AS STRING), 200, '0') AS pad FROM t)
                 JOIN (VALUES (CAST(0 AS BIGINT)), (1)) AS v (parity) ON k = parity;";
    let script = sequence("t", "s BIGINT", rows, 100_000_000, "") + query;
    let finished = run(&["-p1", "--format=csv", "-Dtaskmanager.memory.process.size=128m"], &script);
    assert!(finished.stdout.contains(&format!("{rows},0000")), "{}", finished.stderr);
}

#[test]
fn a_scalar_subquery_shows_its_second_row_after_the_outer_input_has_ended() {
    let script = sequence("t", "s BIGINT", 2, 3, "") + "SELECT n, (SELECT s FROM t) FROM (VALUES (1)) AS v (n);";
    let finished = run(&["-p1"], &script);
    assert!(finished.stderr.contains("more than one row"), "{}", finished.stderr);
}
