//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use fuseline_plan::{ExplainDetail, ExplainFormat};

use crate::output::Format;

const MOST_WORKERS: i64 = 256;

/// A stream processor for Flink SQL and flow scripts. Without a command, opens the shell.
#[derive(Parser)]
#[command(name = "fuseline", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shell: ExecutionArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script in order, wait for each job, and stop at the first error
    Run {
        #[command(flatten)]
        script: ScriptArgs,
        #[command(flatten)]
        execution: ExecutionArgs,
    },
    /// Show the job graph of a script's last job, and run nothing
    Explain(ExplainArgs),
    /// A worker of a run with --workers
    #[command(hide = true)]
    Taskmanager(WorkerArgs),
}

#[derive(Args)]
pub struct ScriptArgs {
    /// A .sql or .flow script, or - for standard input
    pub file: PathBuf,
    /// The script's language [default: flow for a .flow file, otherwise sql]
    #[arg(long)]
    pub lang: Option<Lang>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    Sql,
    Flow,
}

#[derive(Args)]
pub struct SettingArgs {
    /// The default parallelism [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    pub parallelism: Option<u32>,
    /// A setting; may be repeated
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub define: Vec<(String, String)>,
    /// A YAML file of settings, with flat or nested keys
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct ExecutionArgs {
    #[command(flatten)]
    pub settings: SettingArgs,
    /// Run the tasks in this many worker processes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_WORKERS))]
    pub workers: Option<u32>,
    /// How the result of a SELECT is printed
    #[arg(long, default_value = "table")]
    pub format: Format,
}

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    pub script: ScriptArgs,
    #[command(flatten)]
    pub settings: SettingArgs,
    /// How the plan is printed
    #[arg(long, default_value = "text")]
    format: PlanFormat,
    /// Also show the logical graph
    #[arg(long)]
    logical: bool,
    /// Also show the execution graph: subtasks, slots and channels
    #[arg(long)]
    execution: bool,
    /// Also show the generated Cranelift IR
    #[arg(long)]
    ir: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Dot,
}

#[derive(Args)]
pub struct WorkerArgs {
    #[arg(long)]
    pub parent: SocketAddr,
    #[arg(long)]
    pub id: String,
    #[arg(long)]
    pub slots: u32,
    #[arg(long)]
    pub memory: u64,
}

impl ExplainArgs {
    pub fn detail(&self) -> ExplainDetail {
        let format = match self.format {
            PlanFormat::Text => ExplainFormat::Text,
            PlanFormat::Json => ExplainFormat::Json,
            PlanFormat::Dot => ExplainFormat::Dot,
        };
        ExplainDetail { format, logical: self.logical, execution: self.execution, ir: self.ir }
    }
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as -Dkey=value")?;
    Ok((key.into(), value.into()))
}
