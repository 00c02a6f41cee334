//! What the machine has to offer, and what this process takes of it.

use std::path::Path;

use fuseline_worker::protocol::{FromWorker, Hardware};

/// Three quarters of the machine's memory or, if that is less, of its container's.
pub fn default_memory() -> u64 {
    let limits = ["memory.max", "memory/memory.limit_in_bytes"].into_iter().filter_map(|file| {
        std::fs::read_to_string(Path::new("/sys/fs/cgroup").join(file)).ok()?.trim().parse::<u64>().ok()
    });
    limits.fold(physical_memory(), u64::min) / 4 * 3
}

/// Adds to a worker's message what only its process knows.
pub(crate) fn measured(mut message: FromWorker) -> FromWorker {
    match &mut message {
        FromWorker::Register(registration) => registration.hardware = hardware(),
        FromWorker::Heartbeat(report) => report.resident_bytes = resident_bytes(),
        _ => {}
    }
    message
}

fn hardware() -> Hardware {
    Hardware {
        cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
        memory: physical_memory(),
    }
}

fn physical_memory() -> u64 {
    system_value(libc::_SC_PHYS_PAGES).saturating_mul(system_value(libc::_SC_PAGESIZE))
}

/// Zero where the system does not tell.
fn resident_bytes() -> u64 {
    let pages = || std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse::<u64>().ok();
    pages().unwrap_or(0) * system_value(libc::_SC_PAGESIZE)
}

fn system_value(name: libc::c_int) -> u64 {
    // SAFETY: sysconf only reads a setting of the system.
    unsafe { libc::sysconf(name) as u64 }
}
