//! Runs the binary, to its end or while a test talks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn fuseline(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fuseline"));
    command.args(arguments).current_dir(repository()).env("TZ", "UTC").env_remove("FUSELINE_TOKEN");
    command
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its standard output, if it succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Its standard error, if it ended with this status.
    #[track_caller]
    pub fn errors(self, status: i32) -> String {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

pub fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut running = Running::start(command);
    running.type_in(input);
    running.finish()
}

/// Runs a script from standard input.
pub fn run(options: &[&str], script: &str) -> Finished {
    finish(fuseline(&["run", "-"]).args(options), script)
}

/// A process that is killed if its test ends first.
pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: lines_of(child.stdout.take().unwrap()), stderr: lines_of(child.stderr.take().unwrap()), child }
    }

    /// Starts `run` on a script from standard input.
    pub fn script(options: &[&str], script: &str) -> Self {
        Self::reading(fuseline(&["run", "-"]).args(options), script)
    }

    /// Starts a process whose whole input is this.
    pub fn reading(command: &mut Command, input: &str) -> Self {
        let mut running = Self::start(command);
        running.type_in(input);
        drop(running.child.stdin.take());
        running
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn type_in(&mut self, input: impl AsRef<[u8]>) {
        // A process that refuses its arguments ends without reading.
        let _ = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    #[track_caller]
    pub fn line(&self) -> String {
        let line = self.stdout.recv_timeout(PATIENCE);
        line.unwrap_or_else(|_| panic!("no line came: {}", self.stderr.try_iter().collect::<String>()))
            .trim_end()
            .into()
    }

    #[track_caller]
    pub fn error_line(&self) -> String {
        self.stderr.recv_timeout(PATIENCE).unwrap().trim_end().into()
    }

    /// Skips to the next line of its standard error that holds this text.
    #[track_caller]
    pub fn error_line_with(&self, text: &str) -> String {
        let mut skipped = String::new();
        while let Ok(line) = self.stderr.recv_timeout(PATIENCE) {
            if line.contains(text) {
                return line.trim_end().into();
            }
            skipped += &line;
        }
        panic!("no line came with {text:?}: {skipped}")
    }

    /// Closes its standard output after the next line, as `head` would.
    pub fn stop_reading(&mut self) {
        self.stdout = channel().1;
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = eventually("the process ends", || self.child.try_wait().unwrap()).code();
        Finished { status, stdout: self.stdout.iter().collect(), stderr: self.stderr.iter().collect() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        loop {
            let mut line = String::new();
            if stream.read_line(&mut line).unwrap() == 0 || sender.send(line).is_err() {
                return;
            }
        }
    });
    lines
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn signal(process: u32, signal: i32) {
    // SAFETY: kill takes no pointers, and the process is one that this test started.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// The living processes, each with its parent.
fn processes() -> Vec<(u32, u32)> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().unwrap().stdout;
    let fields = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [id, parent, state] if !state.starts_with('Z') => Some((id.parse().ok()?, parent.parse().ok()?)),
        _ => None,
    };
    String::from_utf8(listing).unwrap().lines().filter_map(fields).collect()
}

pub fn children_of(process: u32) -> Vec<u32> {
    processes().into_iter().filter(|(_, parent)| *parent == process).map(|(id, _)| id).collect()
}

pub fn all_ended(ids: &[u32]) -> bool {
    !processes().iter().any(|(id, _)| ids.contains(id))
}

/// The files in a folder and in those below it, in order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// The fenced blocks of a page of the manual, each with its language.
pub fn code_blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// A script that declares table `t` over a file with this content, and the folder that holds it.
pub fn table_over(content: impl AsRef<[u8]>, columns: &str, options: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input.txt");
    std::fs::write(&path, content).unwrap();
    let table = format!(
        "CREATE TABLE t ({columns}) WITH ('connector' = 'filesystem', 'path' = '{}', {options});\n",
        path.display()
    );
    (folder, table)
}
