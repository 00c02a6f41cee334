//! Worker processes, sockets, pipes and signals.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use crate::support::{
    Running, all_ended, children_of, eventually, files_under, finish, fuseline, run, signal, sorted_lines,
};

const ON_TWO_WORKERS: &[&str] = &["--lang=flow", "-p2", "--workers=2"];
const ENDLESS: &str = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '5000');";

fn word_count(port: u16) -> String {
    include_str!("../queries/word_count.flow").replace("'localhost', 7777", &format!("'127.0.0.1', {port}"))
}

/// The word count on two workers, once it has counted a first word.
fn counting_words() -> (Running, TcpStream, Vec<u32>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let job = Running::script(ON_TWO_WORKERS, &word_count(listener.local_addr().unwrap().port()));
    listener.set_nonblocking(true).unwrap();
    let (mut socket, _) = eventually("the job connects", || listener.accept().ok());
    writeln!(socket, "first").unwrap();
    assert!(job.line().ends_with("> (first,1)"));
    let workers = children_of(job.id());
    assert_eq!(workers.len(), 2);
    (job, socket, workers)
}

#[test]
fn the_word_count_is_five_subtasks_in_two_slots() {
    let plan = finish(&mut fuseline(&["explain", "-p2", "--format=json", "queries/word_count.flow"]), "").output();
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    let subtasks = plan["vertices"].as_array().unwrap().iter().map(|vertex| vertex["parallelism"].as_u64().unwrap());
    assert_eq!((subtasks.sum::<u64>(), plan["slots"].as_u64()), (5, Some(2)));
}

#[test]
fn the_word_count_prints_each_count_as_its_line_arrives() {
    let (job, mut socket, workers) = counting_words();
    for (word, count) in [("to", 1), ("be", 1), ("to", 2), ("first", 2)] {
        writeln!(socket, "{word}").unwrap();
        assert_eq!(job.line()[1..], format!("> ({word},{count})"));
    }
    drop(socket);
    assert_eq!(job.finish().output(), "");
    assert!(all_ended(&workers));
}

#[test]
fn a_killed_worker_ends_the_run_with_the_cause() {
    for victim in 0..2 {
        let (job, _socket, workers) = counting_words();
        signal(workers[victim], libc::SIGKILL);
        let errors = job.finish().errors(1);
        assert!(errors.contains(&format!("(process {}) was lost", workers[victim])), "{errors}");
        assert!(all_ended(&workers));
    }
}

#[test]
fn a_frozen_worker_is_given_up_and_killed() {
    let options = ["-p2", "--workers=2", "--format=csv", "-Dheartbeat.interval=100ms", "-Dheartbeat.timeout=3s"];
    let job = Running::script(&options, &format!("{ENDLESS} SELECT * FROM t"));
    assert_eq!(job.line(), "n");
    let workers = children_of(job.id());
    job.line();
    signal(workers[0], libc::SIGSTOP);
    assert!(job.finish().errors(1).contains("stopped answering heartbeats"));
    assert!(all_ended(&workers));
}

#[test]
fn workers_end_with_a_run_that_is_killed() {
    let (job, _socket, workers) = counting_words();
    signal(job.id(), libc::SIGKILL);
    eventually("the workers end", || all_ended(&workers).then_some(()));
}

#[test]
fn ctrl_c_ends_a_run_with_status_130() {
    let (job, _socket, workers) = counting_words();
    workers.iter().chain([&job.id()]).for_each(|process| signal(*process, libc::SIGINT));
    assert_eq!(job.finish().errors(130), "");
    assert!(all_ended(&workers));
}

#[test]
fn a_refused_socket_is_named() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let errors = run(ON_TWO_WORKERS, &word_count(port)).errors(1);
    assert!(errors.contains(&format!("127.0.0.1:{port}")) && errors.contains("refused"), "{errors}");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let printed = "CREATE TABLE p WITH ('connector' = 'print') AS SELECT * FROM t";
    for (options, query) in [("-p2", "SELECT * FROM t"), ("-p2", printed), ("--workers=2", printed)] {
        let mut job = Running::script(&[options], &format!("{ENDLESS} {query}"));
        job.line();
        job.stop_reading();
        assert_eq!(job.finish().errors(0), "");
    }
}

#[test]
fn a_failed_job_leaves_no_file_behind() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        format!("sequence(1, 50000) |> map(1 / (50000 - n) as q) |> write_csv('{}');", folder.path().display());
    assert!(run(&["--lang=flow", "-p1", "--workers=1"], &script).errors(1).contains("zero"));
    assert_eq!(files_under(folder.path()), Vec::<std::path::PathBuf>::new());
}

#[test]
fn each_ship_strategy_deals_rows_its_own_way_between_processes() {
    let printed = |edge: &str, senders: u32| {
        let script = format!("sequence(1, 8) @parallelism({senders}) |> {edge} |> print();");
        let output = run(ON_TWO_WORKERS, &script).output();
        let received = |subtask: &str| {
            sorted_lines(&output).iter().filter_map(|line| line.strip_prefix(subtask)).collect::<String>()
        };
        (received("1> "), received("2> "))
    };
    let all = || "12345678".to_string();
    assert_eq!(printed("broadcast()", 1), (all(), all()));
    assert_eq!(printed("global()", 2), (all(), String::new()));
    for (edge, senders) in [("forward()", 2), ("rebalance()", 1), ("rescale()", 1), ("shuffle()", 2), ("key_by(n)", 2)]
    {
        let (first, second) = printed(edge, senders);
        let mut together: Vec<char> = first.chars().chain(second.chars()).collect();
        together.sort_unstable();
        assert_eq!(String::from_iter(together), all(), "{edge}");
        assert!(first.len() == 4 || ["shuffle()", "key_by(n)"].contains(&edge), "{edge}: {first}");
    }
}
