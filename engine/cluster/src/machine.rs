//! What the machine has to offer.

use std::path::Path;

/// Three quarters of the machine's memory or, if that is less, of its container's.
pub fn default_memory() -> u64 {
    // SAFETY: sysconf only reads system settings.
    let (pages, page_size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let physical = (pages as u64).saturating_mul(page_size as u64);
    let limits = ["memory.max", "memory/memory.limit_in_bytes"].into_iter().filter_map(|file| {
        std::fs::read_to_string(Path::new("/sys/fs/cgroup").join(file)).ok()?.trim().parse::<u64>().ok()
    });
    limits.fold(physical, u64::min) / 4 * 3
}
