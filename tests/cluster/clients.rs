//! `run -m`, the shell, `list` and `cancel`.

use super::harness::{Cluster, ENDLESS_TABLES, endless_job};
use crate::support::{eventually, finish, signal};

#[test]
fn ctrl_c_cancels_an_attached_job() {
    let cluster = Cluster::start(&[]).with_workers(1, 1);
    let (client, job) = cluster.follow(&["--format=csv"], &format!("{ENDLESS_TABLES} SELECT 7 AS n FROM t;"));
    assert_eq!([client.line(), client.line()], ["n", "7"]);
    signal(client.id(), libc::SIGINT);
    assert_eq!(client.finish().errors(130).lines().last().unwrap(), format!("job {job} is CANCELED"));
}

#[test]
fn a_select_ends_with_its_client_and_an_insert_does_not() {
    let cluster = Cluster::start(&[]).with_workers(1, 2);
    let insert = cluster.follow(&[], &endless_job()).1;
    let select = cluster.follow(&[], &format!("{ENDLESS_TABLES} SELECT n FROM t;")).1;
    cluster.await_state(&select, "CANCELED");
    cluster.await_state(&insert, "RUNNING");
}

#[test]
fn the_shell_shows_explains_and_stops_a_job() {
    let cluster = Cluster::start(&[]).with_workers(2, 1);
    let script = format!("{ENDLESS_TABLES} from(t) |> rebalance() |> discard();");
    let job = cluster.start_job(&["--lang=flow", "-p2", "-Dpipeline.name=trickle"], &script);
    let statements = format!("SHOW JOBS;\nEXPLAIN JOB '{job}';\nSTOP JOB '{job}';\n");
    let shown = finish(&mut cluster.command(&["--format=csv"]), statements).output();
    assert!(shown.contains(&format!("{job},trickle,RUNNING,")), "{shown}");
    assert!(shown.contains("REBALANCE from chain 1: local from subtask 2; remote from subtask 1"), "{shown}");
    let is_listed = |options| finish(&mut cluster.command(options), "").output().contains(&job);
    assert_eq!((is_listed(&["list"]), is_listed(&["list", "-a"])), (false, true));
}

#[test]
fn a_detached_select_prints_on_its_worker() {
    let mut cluster = Cluster::start(&[]);
    cluster.add_worker(&["-Dtaskmanager.resource-id=only"]);
    cluster.run(&["-d"], "SELECT 'hello', 2;").output();
    assert_eq!(cluster.workers[0].line(), "+I[hello, 2]");
    let served = || cluster.request("GET /taskmanagers/only/stdout", "").body == "+I[hello, 2]\n";
    eventually("REST serves it", || served().then_some(()));
}
