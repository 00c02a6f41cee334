//! The restore drill: stops a local job in the middle of its input, and goes on from its savepoint.

use fuseline_frontend::{Drill, Job};
use fuseline_plan::{JobSettings, RestoreFrom};
use tempfile::TempDir;

use crate::stop::Stop;

/// Holds the savepoint until the job has ended, unless the job has a savepoint folder of its own.
pub struct Rehearsal {
    drill: Drill,
    folder: TempDir,
}

impl Rehearsal {
    pub fn new(drill: Drill) -> Result<Self, Stop> {
        let folder = tempfile::Builder::new().prefix("fuseline-drill-").tempdir();
        let folder = folder.map_err(|error| Stop::failed(format!("cannot make a folder for the drill: {error}")))?;
        Ok(Self { drill, folder })
    }

    pub fn before_the_stop(&self, job: &Job) -> JobSettings {
        let mut settings = JobSettings { pause_after_rows: Some(self.drill.after_rows.into()), ..job.settings.clone() };
        settings.checkpoints.savepoint_folder.get_or_insert_with(|| self.folder.path().to_string_lossy().into_owned());
        settings
    }

    pub fn after_the_stop(&self, job: &Job, savepoint: String) -> JobSettings {
        JobSettings {
            parallelism: self.drill.parallelism.unwrap_or(job.settings.parallelism),
            restore: Some(RestoreFrom { path: savepoint, allow_mismatch: false }),
            ..job.settings.clone()
        }
    }
}
