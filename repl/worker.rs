//! Both ends of starting a worker process: the command, and what it runs.

use std::io;
use std::process::Command;

use fuseline_cluster::WorkerCommand;

use crate::cli::WorkerArgs;
use crate::interrupt::Interrupt;
use crate::stop::Stop;

/// Arguments can be read by every user of the machine, so the token goes through the environment.
const TOKEN_VARIABLE: &str = "FUSELINE_TOKEN";

pub fn command(worker: &WorkerCommand) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env(TOKEN_VARIABLE, worker.token).arg("taskmanager").args([
        format!("--id={}", worker.id),
        format!("--parent={}", worker.parent),
        format!("--slots={}", worker.slots),
        format!("--memory={}", worker.memory),
    ]);
    Ok(command)
}

pub fn serve(arguments: &WorkerArgs) -> Result<(), Stop> {
    // A terminal sends Ctrl-C to the workers too, but it is for their parent to act on.
    Interrupt::cancels_only()?;
    let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default();
    Ok(fuseline_cluster::serve_parent(arguments.parent, &token, &arguments.id, arguments.slots, arguments.memory)?)
}
