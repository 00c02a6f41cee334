//! Gathers the settings that a session starts with. Later ones win: the machine's, the config
//! file's, `-D`, `-p`.

use std::path::Path;

use fuseline_cluster::LocalConfig;
use fuseline_cluster::coordination::CoordinatorConfig;
use fuseline_expr::Zone;
use fuseline_frontend::Settings;
use fuseline_plan::Diagnostic;
use serde_json::Value;

use crate::cli::SettingArgs;
use crate::stop::Stop;
use crate::{report, script, worker};

pub fn submitted_settings(arguments: &SettingArgs) -> Result<Settings, Stop> {
    let mut settings = Settings::default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    apply(&mut settings, "parallelism.default", &cores.to_string())?;
    if let Some(zone) = Zone::system_name() {
        apply(&mut settings, "table.local-time-zone", &zone)?;
    }
    if let Some(path) = &arguments.config {
        for (key, value) in read_config(path)? {
            let in_file =
                |error: Diagnostic| Diagnostic { message: format!("{}: {}", path.display(), error.message), ..error };
            apply(&mut settings, &key, &value).map_err(in_file)?;
        }
    }
    let parallelism = arguments.parallelism.map(|count| ("parallelism.default".to_string(), count.to_string()));
    for (key, value) in arguments.define.iter().chain(&parallelism) {
        apply(&mut settings, key, value).map_err(Stop::Usage)?;
    }
    Ok(settings.settled())
}

pub fn local_cluster(settings: &Settings, workers: Option<u32>) -> LocalConfig {
    LocalConfig {
        coordinator: CoordinatorConfig {
            heartbeat_interval: settings.duration("heartbeat.interval"),
            heartbeat_timeout: settings.duration("heartbeat.timeout"),
            spread_slots: true,
        },
        memory: settings.size("taskmanager.memory.process.size").unwrap_or_else(fuseline_cluster::default_memory),
        processes: workers.unwrap_or(0),
        command: worker::command,
    }
}

fn apply(settings: &mut Settings, key: &str, value: &str) -> Result<(), Diagnostic> {
    settings.set(key, value)?.iter().for_each(report::notice);
    Ok(())
}

fn read_config(path: &Path) -> Result<Vec<(String, String)>, Stop> {
    let wrong = |what: String| {
        let message = format!("{} is not a file of settings: {what}", path.display());
        Diagnostic::new(message).help("write one `key: value` on each line, as in `parallelism.default: 2`")
    };
    // The parser's report goes on to quote the file, which may hold secrets.
    let first_line = |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_string();
    match serde_saphyr::from_str(&script::read_text(path)?).map_err(first_line).map_err(wrong)? {
        document @ (Value::Object(_) | Value::Null) => Ok(flatten(None, document)),
        _ => Err(wrong("it holds no keys".into()).into()),
    }
}

/// Joins nested keys with dots, and the items of a list with semicolons, as Flink does.
fn flatten(key: Option<String>, value: Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let nested = |inner: String| Some(key.as_ref().map_or_else(|| inner.clone(), |outer| format!("{outer}.{inner}")));
    match value {
        Value::Null => Vec::new(),
        Value::Object(entries) => {
            entries.into_iter().flat_map(|(inner, value)| flatten(nested(inner), value)).collect()
        }
        Value::Array(items) => vec![(key.unwrap_or_default(), items.iter().map(text).collect::<Vec<_>>().join(";"))],
        scalar => vec![(key.unwrap_or_default(), text(&scalar))],
    }
}
