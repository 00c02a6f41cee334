//! What cannot be restored is refused by name, and what cannot be written harms nothing.

use std::path::{Path, PathBuf};

use super::savepoint_after;
use super::workload::{SLOW, Workload};
use crate::cluster::harness::Cluster;
use crate::support::{files_under, run, table_over};

const SUMS: &str = "sequence(1, 100) |> map(mod(n, 3) as k, n) |> key_by(k) |> sum(n) |> print();";

/// Damages the manifest, and then a file of state. Each must be named, and nothing may be printed.
#[track_caller]
fn check(damage: fn(&Path)) {
    for in_manifest in [true, false] {
        let workload = Workload::new();
        let saved = savepoint_after(50, &workload.path("saved"), &["--lang=flow", "-p1"], SUMS);
        let files = files_under(Path::new(&saved));
        let file = files.iter().find(|file| file.ends_with("_metadata") == in_manifest).unwrap();
        damage(file);
        let finished = run(&["--lang=flow", "-s", &saved, "-n", "-Dexecution.checkpointing.interval=1s"], SUMS);
        assert_eq!(finished.stdout, "");
        let errors = finished.errors(1);
        assert!(errors.contains(file.file_name().unwrap().to_str().unwrap()), "{errors}");
    }
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(file).unwrap();
    change(&mut bytes);
    std::fs::write(file, bytes).unwrap();
}

#[test]
fn a_missing_file_is_named() {
    check(|file| std::fs::remove_file(file).unwrap());
}

#[test]
fn a_truncated_file_is_named() {
    check(|file| edit(file, |bytes| bytes.truncate(bytes.len() / 2)));
    check(|file| edit(file, Vec::clear));
}

#[test]
fn a_corrupt_file_is_named() {
    check(|file| edit(file, |bytes| *bytes.iter_mut().nth_back(40).unwrap() ^= 1));
}

#[test]
fn a_newer_format_is_named() {
    let workload = Workload::new();
    let saved = savepoint_after(50, &workload.path("saved"), &["--lang=flow", "-p1"], SUMS);
    edit(&Path::new(&saved).join("_metadata"), |bytes| *bytes.iter_mut().find(|byte| **byte == b'1').unwrap() = b'9');
    let errors = run(&["--lang=flow", "-s", &saved], SUMS).errors(1);
    assert!(errors.contains("_metadata") && errors.contains("version 9"), "{errors}");
}

#[test]
fn a_folder_without_a_checkpoint_starts_no_job() {
    let workload = Workload::new();
    for folder in [workload.text(""), workload.text("missing")] {
        let errors = run(&["--lang=flow", "-s", &folder], SUMS).errors(1);
        assert!(errors.contains(folder.trim_end_matches('/')), "{errors}");
    }
}

#[test]
fn a_parallelism_above_the_saved_maximum_is_refused() {
    let workload = Workload::new();
    let saved =
        savepoint_after(9, &workload.path("saved"), &["--lang=flow", "-p1", "-Dpipeline.max-parallelism=2"], SUMS);
    assert!(run(&["--lang=flow", "-p3", "-s", &saved], SUMS).errors(1).contains("maximum"));
    assert!(run(&["--lang=flow", "-p2", "-s", &saved], SUMS).output().contains("(0,"));
}

#[test]
fn a_savepoint_that_cannot_be_written_leaves_the_job_running() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 2));
    let job = cluster.start_job(&["-p2", "-Dexecution.checkpointing.interval=50ms"], &workload.script(SLOW));
    std::fs::write(workload.path("file"), "").unwrap();
    for command in ["savepoint", "stop"] {
        workload.await_commit();
        assert!(cluster.ask(&[command, &job]).errors(1).contains("execution.checkpointing.savepoint-dir"));
        assert!(cluster.ask(&[command, &job, &workload.text("file/x")]).errors(1).contains(&workload.text("file")));
    }
    (0..2).for_each(|_| workload.await_commit());
    workload.finish_and_compare(&cluster.stop(&job, &workload), &[]);
}

#[test]
fn a_failed_write_fails_its_checkpoint_and_leaves_the_one_before_whole() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 2));
    let job = cluster.start_job(
        &[
            "-p2",
            "-Dexecution.checkpointing.interval=50ms",
            "-Dexecution.checkpointing.tolerable-failed-checkpoints=1000",
        ],
        &workload.script(SLOW),
    );
    workload.await_commit();
    // A file stands where the folder of each coming checkpoint would be.
    let folder: PathBuf = workload.path("checkpoints").join(&job);
    let next = cluster.get(&format!("/jobs/{job}/checkpoints"))["history"][0]["id"].as_u64().unwrap() + 1;
    for id in (next..next + 2_000).rev() {
        let _ = std::fs::File::create_new(folder.join(format!("chk-{id}")));
    }
    let statistics =
        cluster.await_reply(&format!("/jobs/{job}/checkpoints"), |reply| reply["counts"]["failed"].as_u64() > Some(2));
    assert!(statistics["latest"]["failed"]["failure_message"].as_str().unwrap().contains("chk-"), "{statistics}");
    drop(cluster);
    workload.finish_and_compare(folder.to_str().unwrap(), &[]);
}

#[test]
fn a_checkpoint_folder_that_cannot_be_written_starts_no_job() {
    let workload = Workload::new();
    std::fs::write(workload.path("checkpoints"), "").unwrap();
    let errors = run(&["-Dexecution.checkpointing.interval=1s"], &workload.script(SLOW)).errors(1);
    assert!(errors.contains(&workload.text("checkpoints")) && !errors.contains("restart"), "{errors}");
}

#[test]
fn an_input_file_may_grow_but_not_be_replaced() {
    let (folder, table) = table_over("1\n2\n3\n", "n INT", "'format' = 'csv'");
    let (workload, script) = (Workload::new(), format!("{table} SELECT n FROM t"));
    let saved = savepoint_after(2, &workload.path("saved"), &["-p1"], &script);
    let restored_over = |text: &str| {
        std::fs::write(folder.path().join("input.txt"), text).unwrap();
        run(&["--format=csv", "-s", &saved], &script)
    };
    assert_eq!(restored_over("1\n2\n3\n4\n").output(), "n\n3\n");
    assert!(restored_over("100\n200\n").errors(1).contains("input.txt has been replaced"));
    assert!(restored_over("1\n2\n").errors(1).contains("input.txt has shrunk"));
}
