//! The shell: reads statements in either language, and runs each as a script of its own.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use fuseline_frontend::{Language, is_complete, mask_secrets};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use crate::runner::Runner;
use crate::script::ScriptText;
use crate::stop::Stop;
use crate::{output, report};

const PROMPT: &str = "fuseline> ";
const CONTINUATION: &str = "      ... ";
const HISTORY_ENTRIES: usize = 1_000;

const HELP: &str = "\
Type SQL or flow. A statement may span lines, and ends with a semicolon.

  SELECT 1 + 1;                      run a query
  sequence(1, 3) |> print();         run a flow pipeline
  CREATE TABLE t (...) WITH (...);   declare a table
  SHOW TABLES;  DESCRIBE t;          see what is declared
  SET;  SET 'key' = 'value';         see or change settings
  EXPLAIN SELECT ...;                see how a query or a pipeline would run
  SHOW JOBS;  STOP JOB 'id';         with -m: see or cancel the cluster's jobs
  STOP JOB 'id' WITH SAVEPOINT;      with -m: end a job so that it can be resumed
  EXPLAIN JOB 'id';                  with -m: see where a job's subtasks run

Ctrl-C cancels a query or clears the input. Ctrl-D, `quit` or `exit` leaves.";

/// Fed from a pipe, it still goes on after an error, and then ends with status 1.
pub fn run(mut runner: Runner) -> Result<ExitCode, Stop> {
    runner.make_interactive();
    let mut input = Input::open()?;
    let mut failed = false;
    while let Some(text) = input.statement()? {
        runner.interrupt.clear();
        let started = Instant::now();
        match runner.run(&ScriptText { name: "<shell>".into(), language: Language::guess(&text), text }) {
            Ok(()) if input.interactive => report::line(&format!("ok, {:.2} s", started.elapsed().as_secs_f64())),
            Ok(()) | Err(Stop::Suspended) => {}
            Err(Stop::Interrupted) => report::line("canceled"),
            Err(Stop::OutputClosed) => break,
            Err(stop) => {
                stop.report();
                failed = true;
            }
        }
    }
    Ok(if failed && !input.interactive { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

struct Input {
    editor: DefaultEditor,
    interactive: bool,
    history: Option<PathBuf>,
}

impl Input {
    fn open() -> Result<Self, Stop> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES).map_err(unreadable)?.build();
        let mut editor = DefaultEditor::with_config(config).map_err(unreadable)?;
        let interactive = std::io::stdin().is_terminal();
        let history = std::env::home_dir().filter(|_| interactive).map(|home| home.join(".fuseline_history"));
        if let Some(path) = &history {
            // There is none on the first run.
            let _ = editor.load_history(path);
        }
        if interactive {
            report::line(concat!(
                "Fuseline ",
                env!("CARGO_PKG_VERSION"),
                ". Type `help` for a start, or Ctrl-D to leave."
            ));
        }
        Ok(Self { editor, interactive, history })
    }

    /// The next lines, up to one that completes a statement. `None` when it is time to leave.
    fn statement(&mut self) -> Result<Option<String>, Stop> {
        let mut text = String::new();
        loop {
            let prompt = if text.is_empty() { PROMPT } else { CONTINUATION };
            match self.editor.readline(if self.interactive { prompt } else { "" }) {
                Ok(line) if text.is_empty() => match line.trim().trim_end_matches(';').to_lowercase().as_str() {
                    "quit" | "exit" | "\\q" => return Ok(None),
                    "help" | "\\?" => output::print_text(HELP)?,
                    word if word.is_empty() || (word.starts_with("--") && !word.contains('\n')) => {}
                    _ => text = line,
                },
                Ok(line) => text.extend(["\n", &line]),
                Err(ReadlineError::Interrupted) => text.clear(),
                // As in a file, the last statement of a pipe needs no semicolon.
                Err(ReadlineError::Eof) => return Ok((!self.interactive && !text.is_empty()).then_some(text)),
                Err(error) => return Err(unreadable(error)),
            }
            if text.contains(';') && is_complete(&text) {
                self.remember(&text);
                return Ok(Some(text));
            }
        }
    }

    fn remember(&mut self, text: &str) {
        // A password must not reach the file, and a masked one must not be run again by mistake.
        let Some(path) = self.history.as_ref().filter(|_| mask_secrets(text) == text) else { return };
        if let Err(error) = self.editor.add_history_entry(text).and_then(|_| self.editor.append_history(path)) {
            report::line(&format!("notice: cannot keep the history in {}: {error}", path.display()));
            self.history = None;
        }
    }
}

fn unreadable(error: ReadlineError) -> Stop {
    Stop::failed(format!("cannot read the input: {error}"))
}
