//! The latest output of this process's print sinks, for those who cannot see its terminal.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

const KEPT_BYTES: usize = 256 << 10;

static RECENT: Mutex<Tail> = Mutex::new(Tail { bytes: VecDeque::new(), cut: false });

struct Tail {
    bytes: VecDeque<u8>,
    /// Whether its first line has lost its start.
    cut: bool,
}

impl Tail {
    fn push(&mut self, lines: &[u8], most: usize) {
        let excess = (self.bytes.len() + lines.len()).saturating_sub(most);
        let from_old = excess.min(self.bytes.len());
        self.bytes.drain(..from_old);
        self.bytes.extend(&lines[excess - from_old..]);
        self.cut |= excess > 0;
    }

    fn text(&mut self) -> String {
        let text = String::from_utf8_lossy(self.bytes.make_contiguous());
        if self.cut { text.split_once('\n').unwrap_or_default().1 } else { &text }.into()
    }
}

pub(super) fn keep(lines: &[u8]) {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner).push(lines, KEPT_BYTES);
}

/// Whole lines, 256 KiB at most.
pub fn recently_printed() -> String {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner).text()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_whole_lines_are_kept() {
        let mut tail = Tail { bytes: VecDeque::new(), cut: false };
        tail.push(b"one\ntwo\n", 10);
        assert_eq!(tail.text(), "one\ntwo\n");
        tail.push(b"six\n", 10);
        assert_eq!(tail.text(), "two\nsix\n");
        tail.push(b"a long line\nend\n", 10);
        assert_eq!(tail.text(), "end\n");
    }
}
