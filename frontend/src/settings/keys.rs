//! The keys that mean something here. Names and defaults are Flink's wherever the idea exists.

use fuseline_expr::Zone;
use fuseline_plan::units::{parse_duration, parse_flag, parse_size};
use fuseline_plan::{MAX_BATCH_SIZE, MAX_PARALLELISM};

pub struct Key {
    pub name: &'static str,
    pub accepts: Accepts,
    pub default: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Accepts {
    Text,
    Flag,
    /// From 1 to this.
    Count(u32),
    /// A count, or Flink's -1 for "not set".
    CountOrUnset(u32),
    Duration,
    PositiveDuration,
    Size,
    Port,
    /// What can stand in a header or a URL.
    Word,
    Zone,
    Choice(&'static [&'static str]),
}

const fn key(name: &'static str, accepts: Accepts, default: &'static str) -> Key {
    Key { name, accepts, default: Some(default) }
}

const fn unset(name: &'static str, accepts: Accepts) -> Key {
    Key { name, accepts, default: None }
}

pub const KEYS: &[Key] = &[
    key("parallelism.default", Accepts::Count(MAX_PARALLELISM), "1"),
    unset("table.exec.resource.default-parallelism", Accepts::CountOrUnset(MAX_PARALLELISM)),
    unset("pipeline.name", Accepts::Text),
    key("pipeline.max-parallelism", Accepts::CountOrUnset(MAX_PARALLELISM), "-1"),
    key("pipeline.operator-chaining.enabled", Accepts::Flag, "true"),
    key("pipeline.jit", Accepts::Flag, "true"),
    key("pipeline.batch-size", Accepts::Count(MAX_BATCH_SIZE), "4096"),
    key("execution.buffer-timeout.interval", Accepts::Duration, "100 ms"),
    key("execution.runtime-mode", Accepts::Choice(&["streaming"]), "streaming"),
    key("table.local-time-zone", Accepts::Zone, "UTC"),
    key("table.optimizer.agg-phase-strategy", Accepts::Choice(&["AUTO", "ONE_PHASE", "TWO_PHASE"]), "AUTO"),
    key("slot.request.timeout", Accepts::PositiveDuration, "5 min"),
    key("taskmanager.numberOfTaskSlots", Accepts::Count(MAX_PARALLELISM), "1"),
    unset("taskmanager.memory.process.size", Accepts::Size),
    unset("taskmanager.resource-id", Accepts::Word),
    unset("taskmanager.bind-host", Accepts::Word),
    key("taskmanager.data.port", Accepts::Port, "0"),
    key("taskmanager.load-balance.mode", Accepts::Choice(&["NONE", "SLOTS"]), "NONE"),
    key("rest.address", Accepts::Word, "localhost"),
    key("rest.bind-address", Accepts::Word, "127.0.0.1"),
    key("rest.port", Accepts::Port, "8081"),
    key("rest.server.max-content-length", Accepts::Size, "32 mb"),
    unset("jobmanager.bind-host", Accepts::Word),
    key("jobmanager.rpc.port", Accepts::Port, "0"),
    key("jobstore.max-capacity", Accepts::Count(1_000_000), "100"),
    unset("security.token", Accepts::Word),
    key("resourcemanager.provider", Accepts::Choice(&["standalone", "process", "command"]), "standalone"),
    unset("resourcemanager.command.start", Accepts::Text),
    unset("resourcemanager.command.stop", Accepts::Text),
    key("resourcemanager.taskmanager-timeout", Accepts::Duration, "30 s"),
    key("resourcemanager.taskmanager-registration.timeout", Accepts::PositiveDuration, "5 min"),
    key("slotmanager.number-of-slots.max", Accepts::Count(1_000_000), "1024"),
    key("env.log.level", Accepts::Choice(&["ERROR", "WARN", "INFO", "DEBUG"]), "INFO"),
    key("heartbeat.interval", Accepts::PositiveDuration, "1 s"),
    key("heartbeat.timeout", Accepts::PositiveDuration, "10 s"),
];

/// Other names that Flink has or had for a key.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("execution.buffer-timeout", "execution.buffer-timeout.interval"),
    ("rest.bind-port", "rest.port"),
    ("jobmanager.rpc.address", "rest.address"),
    ("pipeline.operator-chaining", "pipeline.operator-chaining.enabled"),
];

impl Key {
    pub fn named(name: &str) -> Option<&'static Key> {
        let name = name.trim();
        let name = OTHER_NAMES.iter().find(|(former, _)| *former == name).map_or(name, |(_, present)| present);
        KEYS.iter().find(|key| key.name == name)
    }
}

impl Accepts {
    pub fn admits(self, value: &str) -> bool {
        let value = value.trim();
        match self {
            Self::Text => true,
            Self::Flag => parse_flag(value).is_some(),
            Self::Count(most) => value.parse().is_ok_and(|count| (1..=most).contains(&count)),
            Self::CountOrUnset(most) => value == "-1" || Self::Count(most).admits(value),
            Self::Duration => parse_duration(value).is_some(),
            Self::PositiveDuration => parse_duration(value).is_some_and(|duration| duration.as_millis() > 0),
            Self::Size => parse_size(value).is_some_and(|bytes| bytes > 0),
            Self::Port => value.parse::<u16>().is_ok(),
            Self::Word => (1..=1_000).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_graphic()),
            Self::Zone => Zone::parse(value).is_ok(),
            Self::Choice(choices) => choices.iter().any(|choice| choice.eq_ignore_ascii_case(value)),
        }
    }

    pub fn described(self) -> String {
        match self {
            Self::Text => "any text".into(),
            Self::Flag => "true or false".into(),
            Self::Count(most) => format!("a whole number from 1 to {most}"),
            Self::CountOrUnset(most) => format!("a whole number from 1 to {most}, or -1"),
            Self::Duration => "a duration, such as '0', '100 ms' or '5 s'".into(),
            Self::PositiveDuration => "a duration of at least 1 ms, such as '10 s' or '5 min'".into(),
            Self::Size => "a size, such as '512m' or '2 gb'".into(),
            Self::Port => "a port up to 65535, or 0 for any that is free".into(),
            Self::Word => "up to 1,000 ASCII letters, digits and punctuation marks, with no space".into(),
            Self::Zone => "a time zone, such as 'UTC', 'Europe/Berlin' or 'GMT+08:00'".into(),
            Self::Choice(choices) => {
                choices.iter().map(|choice| format!("'{choice}'")).collect::<Vec<_>>().join(" or ")
            }
        }
    }
}
