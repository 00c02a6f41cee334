//! Lists, explains and cancels the jobs of a standing cluster.

use std::time::Duration;

use fuseline_cluster::Client;
use fuseline_expr::calendar::Moment;
use fuseline_expr::text::write_timestamp;
use fuseline_worker::protocol::JobId;
use serde_json::Value;

use crate::interrupt::Interrupt;
use crate::output::{self, Format};
use crate::report;
use crate::stop::Stop;

const POLL: Duration = Duration::from_millis(20);

pub fn columns() -> [String; 4] {
    ["job id", "job name", "status", "start time (UTC)"].map(String::from)
}

pub fn list(client: &Client, all: bool, format: Format) -> Result<(), Stop> {
    let mut overview: Value = client.get("/jobs/overview")?;
    let mut jobs = overview["jobs"].as_array_mut().map(std::mem::take).unwrap_or_default();
    jobs.retain(|job| all || !has_ended(&job["state"]));
    jobs.sort_by_key(|job| job["start-time"].as_i64());
    let row = |job: &Value| {
        let texts = ["jid", "name", "state"].map(|field| job[field].as_str().map(String::from));
        texts.into_iter().chain([job["start-time"].as_i64().map(timestamp)]).collect()
    };
    output::print_listing(format, &columns(), &jobs.iter().map(row).collect::<Vec<_>>())
}

pub fn explain(client: &Client, job: JobId) -> Result<(), Stop> {
    output::print_text(&client.get_text(&format!("/jobs/{job}/explain"))?)
}

pub fn cancel(client: &Client, job: JobId) -> Result<(), Stop> {
    client.cancel(job)?;
    let state = await_end(client, job, &Interrupt::default())?;
    report::line(&format!("job {job} is {state}"));
    Ok(())
}

/// Returns the state that it ended in.
pub fn await_end(client: &Client, job: JobId, interrupt: &Interrupt) -> Result<String, Stop> {
    while !interrupt.is_raised() {
        let state = &client.get::<Value>(&format!("/jobs/{job}/status"))?["status"];
        if has_ended(state) {
            return Ok(state.as_str().unwrap_or_default().into());
        }
        std::thread::sleep(POLL);
    }
    Err(Stop::Interrupted)
}

/// Why a job that has ended did not finish.
pub fn failure(client: &Client, job: JobId) -> Result<String, Stop> {
    let exceptions: Value = client.get(&format!("/jobs/{job}/exceptions"))?;
    Ok(exceptions["exceptionHistory"]["entries"][0]["stacktrace"].as_str().unwrap_or("it was canceled").into())
}

fn has_ended(state: &Value) -> bool {
    matches!(state.as_str(), Some("FINISHED" | "CANCELED" | "FAILED"))
}

fn timestamp(millis: i64) -> String {
    let mut text = Vec::new();
    write_timestamp(&mut text, Moment::from_ticks(millis, 3), 0);
    String::from_utf8_lossy(&text).into_owned()
}
