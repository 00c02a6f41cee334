//! The statistics of a job's checkpoints, and its settings for them.

use axum::Json;
use axum::extract::Path;
use fuseline_cluster::coordination::{CheckpointRecord, CheckpointStatistics, CheckpointStatus, RestoreRecord};
use fuseline_plan::Retention;
use serde_json::{Map, Value, json};

use super::{Shared, merged, spread, with_job};
use crate::error::Reply;

type Measure = fn(&CheckpointRecord) -> u64;

const MEASURES: [(&str, Measure); 6] = [
    ("checkpointed_size", |record| record.written_bytes),
    ("state_size", |record| record.state_bytes),
    ("end_to_end_duration", duration),
    // These count the rows in flight, which an aligned checkpoint neither buffers nor stores.
    ("alignment_buffered", |_| 0),
    ("processed_data", |_| 0),
    ("persisted_data", |_| 0),
];

/// In milliseconds; zero while it is under way.
pub fn duration(record: &CheckpointRecord) -> u64 {
    record.ended_at.map_or(0, |end| end.saturating_sub(record.triggered_at))
}

pub async fn statistics(api: Shared, Path(id): Path<String>) -> Reply {
    let all = with_job(&api, &id, |job, _| job.checkpoints.statistics.clone()).await?;
    let in_progress = u64::from(all.in_progress().is_some());
    let restored = |RestoreRecord { id, is_savepoint, location, at }: &RestoreRecord| json!({"id": id, "restore_timestamp": at, "is_savepoint": is_savepoint, "external_path": location});
    Ok(Json(json!({
        "counts": {
            "restored": all.restored,
            "total": all.completed + all.failed + in_progress,
            "in_progress": in_progress,
            "completed": all.completed,
            "failed": all.failed,
        },
        "summary": summary(&all),
        "latest": {
            "completed": all.latest_completed.as_ref().map(entry),
            "savepoint": all.latest_savepoint.as_ref().map(entry),
            "failed": all.latest_failed.as_ref().map(entry),
            "restored": all.latest_restored.as_ref().map(restored),
        },
        "history": all.history.iter().map(entry).collect::<Value>(),
    })))
}

/// Of the completed ones in the history.
fn summary(all: &CheckpointStatistics) -> Map<String, Value> {
    let completed = || all.history.iter().filter(|record| matches!(record.status, CheckpointStatus::Completed(_)));
    let ranks = [("p50", 500), ("p90", 900), ("p95", 950), ("p99", 990), ("p999", 999)];
    MEASURES.iter().map(|(name, measure)| (name.to_string(), spread(completed().map(measure), &ranks))).collect()
}

fn entry(record: &CheckpointRecord) -> Value {
    let (status, particulars) = match &record.status {
        CheckpointStatus::InProgress => ("in_progress", json!({})),
        CheckpointStatus::Completed(location) => ("completed", json!({"external_path": location})),
        CheckpointStatus::Failed(reason) => {
            ("failed", json!({"failure_timestamp": record.ended_at, "failure_message": reason}))
        }
    };
    let entry = json!({
        "className": status,
        "id": record.id,
        "status": status.to_uppercase(),
        "is_savepoint": record.is_savepoint,
        "savepointFormat": record.is_savepoint.then_some("CANONICAL"),
        "checkpoint_type": if record.is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
        "trigger_timestamp": record.triggered_at,
        "latest_ack_timestamp": record.ended_at.map_or(-1, |end| end as i64),
        "num_subtasks": record.subtasks,
        "num_acknowledged_subtasks": record.acknowledged,
        "tasks": {},
    });
    let measured = MEASURES.iter().map(|(name, measure)| (*name, measure(record))).collect();
    merged(merged(entry, measured), particulars)
}

pub async fn config(api: Shared, Path(id): Path<String>) -> Reply {
    let settings = with_job(&api, &id, |job, _| job.graph.settings.checkpoints.clone()).await?;
    Ok(Json(json!({
        "mode": "exactly_once",
        "interval": settings.interval.map_or(i64::MAX, |interval| interval.as_millis() as i64),
        "timeout": settings.timeout.as_millis() as u64,
        "min_pause": settings.min_pause.as_millis() as u64,
        "max_concurrent": 1,
        "externalization": {
            "enabled": settings.retention != Retention::None,
            "delete_on_cancellation": settings.retention != Retention::RetainOnCancellation,
        },
        "unaligned_checkpoints": false,
        "tolerable_failed_checkpoints": settings.tolerable_failures,
        "checkpoints_after_tasks_finish": true,
    })))
}
