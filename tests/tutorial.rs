//! Runs the commands of the tutorial as they stand, but for the port.

use std::path::Path;
use std::process::Command;

use crate::support::{Running, code_blocks, files_under, finish};

const PORT: &str = "8081";

fn shell(commands: &str, folder: &Path) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_fuseline")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell.args(["-ec", commands]).current_dir(folder).env_remove("FUSELINE_TOKEN");
    shell.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    shell
}

#[test]
fn its_commands_print_what_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let (mut port, mut servers, mut outputs) = ("0".to_owned(), Vec::new(), Vec::new());
    for (language, block) in code_blocks(include_str!("../docs/tutorial.md")) {
        if language == "text" {
            assert_eq!(outputs.last(), Some(&block.to_owned()));
            continue;
        }
        let commands = block.replace(PORT, &port);
        if commands.starts_with("fuseline jobmanager") || commands.starts_with("fuseline taskmanager") {
            servers.push(Running::start(&mut shell(&format!("exec {commands}"), folder.path())));
            if let [jobmanager] = &servers[..] {
                port = jobmanager.error_line_with("listening on").rsplit(':').next().unwrap().into();
            }
        } else {
            outputs.push(finish(&mut shell(&commands, folder.path()), "").output());
        }
    }
    let [.., jobs, takings, savepoint] = &outputs[..] else { panic!("{outputs:?}") };
    assert!(jobs.contains("insert-into_takings"), "{jobs}");
    assert!(!takings.is_empty() && takings.lines().all(|line| line.split(',').count() == 3), "{takings}");
    assert!(files_under(Path::new(savepoint.trim())).iter().any(|file| file.ends_with("_metadata")));
}
