//! A job whose committed files show whether any row was lost or counted twice.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::{eventually, files_under, run};

/// At this rate the job outlasts any test, so a test ends it and has the rest read at full speed.
pub const SLOW: u32 = 400;
pub const FAST: u32 = 1_000_000_000;
const ROWS: u32 = 60_000;

/// A folder for one job's output, checkpoints and savepoints.
pub struct Workload(TempDir);

impl Workload {
    pub fn new() -> Self {
        let workload = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(workload.path("out")).unwrap();
        workload
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Copies each row to a partitioned table, and aggregates it into windows, whose files stay open
    /// across checkpoints.
    pub fn script(&self, rows_per_second: u32) -> String {
        let [rows, windows, checkpoints] = ["out/rows", "out/windows", "checkpoints"].map(|name| self.text(name));
        format!(
            "SET 'execution.checkpointing.dir' = '{checkpoints}';
             SET 'restart-strategy.type' = 'fixed-delay';
             SET 'restart-strategy.fixed-delay.attempts' = '1000';
             SET 'restart-strategy.fixed-delay.delay' = '10 ms';
             CREATE TABLE numbers (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n * 10, 3), WATERMARK FOR ts AS ts)
             WITH ('connector' = 'datagen', 'rows-per-second' = '{rows_per_second}',
               'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{ROWS}');
             CREATE TABLE copied (n BIGINT, part BIGINT) PARTITIONED BY (part)
             WITH ('connector' = 'filesystem', 'path' = '{rows}', 'format' = 'csv');
             CREATE TABLE windows (k BIGINT, ends STRING, n BIGINT, total BIGINT, kinds BIGINT)
             WITH ('connector' = 'filesystem', 'path' = '{windows}', 'format' = 'csv',
               'sink.rolling-policy.rollover-interval' = '300 ms', 'sink.rolling-policy.check-interval' = '50 ms');
             EXECUTE STATEMENT SET BEGIN
               INSERT INTO copied SELECT n, MOD(n, 2) FROM numbers;
               INSERT INTO windows
               SELECT MOD(n, 7), CAST(window_end AS STRING), COUNT(*), SUM(n), COUNT(DISTINCT MOD(n, 5))
               FROM TABLE(HOP(TABLE numbers, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND))
               GROUP BY MOD(n, 7), window_start, window_end;
             END;"
        )
    }

    /// The lines that a reader of the output sees, each after its folder's name, in order.
    pub fn committed(&self) -> Vec<String> {
        committed_in(&self.path("out"))
    }

    /// Waits until the job has got further.
    pub fn await_commit(&self) {
        let before = self.committed().len();
        eventually("more rows are committed", || (self.committed().len() > before).then_some(()));
    }

    /// Reads the rest of the input, and compares all output with that of a run that was left alone.
    #[track_caller]
    pub fn finish_and_compare(&self, from: &str, options: &[&str]) {
        run(&[&["-s", from], options].concat(), &self.script(FAST)).output();
        let undisturbed = Self::new();
        run(&["-p2"], &undisturbed.script(FAST)).output();
        let (actual, expected) = (self.committed(), undisturbed.committed());
        assert!(expected.len() > ROWS as usize);
        let difference = actual.iter().zip(&expected).find(|(actual, expected)| actual != expected);
        assert_eq!((difference, actual.len()), (None, expected.len()));
    }
}

pub fn committed_in(folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for file in files_under(folder).iter().filter(|file| !is_hidden(file)) {
        let place = file.parent().unwrap().strip_prefix(folder).unwrap().display();
        lines.extend(std::fs::read_to_string(file).unwrap().lines().map(|line| format!("{place}:{line}")));
    }
    lines.sort_unstable();
    lines
}

pub fn is_hidden(file: &Path) -> bool {
    file.file_name().unwrap().to_string_lossy().starts_with(['.', '_'])
}
