//! `savepoint`, `stop` and `run -s`.

use super::savepoint_after;
use super::workload::{FAST, SLOW, Workload};
use crate::cluster::harness::Cluster;
use crate::support::{finish, run};

const OFTEN: &str = "-Dexecution.checkpointing.interval=50ms";
const UNCHAINED: &str = "-Dpipeline.operator-chaining.enabled=false";
const HOURLY_COUNT: &str = "
    CREATE TABLE t (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n, 3), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'datagen', 'rows-per-second' = '100',
      'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '1000000');
    SELECT COUNT(*) > 0 AS seen FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR))
    GROUP BY window_start, window_end;";

#[test]
fn a_job_is_rescaled_from_2_to_5_to_1_with_and_without_chains() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(2, 3));
    let stopped = |options: &[&str]| {
        let job = cluster.start_job(&[&[OFTEN], options].concat(), &workload.script(SLOW));
        (0..2).for_each(|_| workload.await_commit());
        cluster.stop(&job, &workload)
    };
    let of_two = stopped(&["-p2"]);
    let of_five = stopped(&["-p5", UNCHAINED, "-s", &of_two]);
    std::fs::remove_dir_all(of_two).unwrap();
    workload.finish_and_compare(&of_five, &["-p1"]);
}

#[test]
fn a_savepoint_can_be_moved_and_restored_any_number_of_times() {
    let workload = Workload::new();
    let script =
        "sequence(1, 10) |> map(0 as k, n) |> key_by(k) |> sum(n) |> filter(n = 55) |> print() @parallelism(1);";
    let saved = savepoint_after(2, &workload.path("saved"), &["--lang=flow", "-p2"], script);
    let moved = workload.text("moved #1 ü");
    std::fs::rename(saved, &moved).unwrap();
    for (options, path) in
        [("-p1", moved.clone()), ("-p3", format!("file://{moved}")), (UNCHAINED, format!("{moved}/_metadata"))]
    {
        assert_eq!(run(&["--lang=flow", options, "-s", &path], script).output(), "(0,55)\n");
    }
}

#[test]
fn a_savepoint_needs_no_checkpoints_and_commits_what_came_before_it() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 2));
    let script = workload.script(SLOW).lines().skip(1).collect::<String>();
    let job = cluster.start_job(&["-p2"], &script);
    cluster.await_rows(&job);
    assert!(workload.committed().is_empty());
    let saved = finish(cluster.command(&["savepoint", &job, "relative"]).current_dir(workload.path("")), "");
    let saved = saved.output().trim().to_string();
    assert!(saved.contains(&workload.text("relative/savepoint-")), "{saved}");
    assert!(!workload.committed().is_empty());
    assert_eq!(cluster.state(&job), "RUNNING");
    cluster.cancel(&job);
    workload.finish_and_compare(&saved, &[]);
}

#[test]
fn a_restore_completes_a_commit_that_was_cut_short() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 2));
    let job = cluster.start_job(&["-p2"], &workload.script(SLOW));
    cluster.await_rows(&job);
    let saved = cluster.stop(&job, &workload);
    let manifest = std::fs::read_to_string(format!("{saved}/_metadata")).unwrap();
    let manifest: serde_json::Value = serde_json::from_str(manifest.lines().nth(1).unwrap()).unwrap();
    let [visible, hidden] = ["visible", "hidden"].map(|name| manifest["commits"][0][name].as_str().unwrap());
    std::fs::rename(visible, hidden).unwrap();
    workload.finish_and_compare(&saved, &[]);
}

#[test]
fn a_savepoint_moves_between_machines_that_spell_utc_differently() {
    let workload = Workload::new();
    let script = HOURLY_COUNT.replace("1000000", "4");
    let saved = savepoint_after(2, &workload.path("saved"), &["-p1", "-Dtable.local-time-zone=Etc/UTC"], &script);
    assert_eq!(run(&["--format=csv", "-s", &saved], &script).output(), "seen\nTRUE\n");
}

#[test]
fn stop_leaves_windows_open_unless_it_drains() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 1));
    for (drain, printed) in [("", "op\tseen\n"), ("WITH DRAIN", "op\tseen\n+I\tTRUE\n")] {
        let (client, job) = cluster.follow(&["--format=changelog"], &format!("{HOURLY_COUNT} SELECT 1"));
        cluster.await_rows(&job);
        let stop = format!(
            "SET 'state.savepoints.dir' = '{}'; STOP JOB '{job}' WITH SAVEPOINT {drain}",
            workload.text("saved")
        );
        let listing = cluster.run(&["--format=csv"], &stop).output();
        let client = client.finish();
        assert!(client.stderr.contains(listing.lines().nth(1).unwrap()), "{listing}{client:?}");
        assert_eq!(client.output(), printed);
    }
}

#[test]
fn the_drill_commits_each_row_once() {
    let [drilled, undisturbed] = [Workload::new(), Workload::new()];
    let drill = ["-Dexecution.checkpointing.drill-after-rows=1234", "-Dexecution.checkpointing.drill-parallelism=3"];
    run(&[&["-p2", "--workers=2"], &drill[..]].concat(), &drilled.script(FAST)).output();
    run(&["-p1"], &undisturbed.script(FAST)).output();
    assert!(drilled.committed() == undisturbed.committed());
}

#[test]
fn a_savepoint_is_for_one_job_of_a_script() {
    let workload = Workload::new();
    let query = "SELECT * FROM (VALUES (1), (2), (3)) AS t (n);";
    let saved = savepoint_after(2, &workload.path("saved"), &[], query);
    let refused = |script: &str| {
        let finished = run(&["-s", &saved], script);
        assert_eq!(finished.stdout, "");
        finished.errors(1)
    };
    assert!(refused(&query.repeat(2)).contains("runs 2 jobs"));
    assert!(refused("SHOW TABLES").contains("runs no job"));
    assert!(refused(&format!("SET 'execution.savepoint.path' = 'other'; {query}")).contains("in one place"));
    let key = "'execution.state-recovery.path'";
    let script = format!("SET {key} = '{saved}'; {query} RESET {key}; {query}");
    assert_eq!(run(&["--format=csv"], &script).output(), "n\n3\nn\n1\n2\n3\n");
    assert!(run(&["-s", ""], query).errors(2).contains("it takes a path"));
}
