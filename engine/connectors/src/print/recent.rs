//! The latest output of this process's print sinks, for those who cannot see its terminal.

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, PoisonError};

const KEPT_BYTES: usize = 256 << 10;

static RECENT: Recent = Recent::new(KEPT_BYTES);

/// The last whole lines that were written to it, up to a size.
pub struct Recent {
    tail: Mutex<Tail>,
    most_bytes: usize,
}

impl Recent {
    pub const fn new(most_bytes: usize) -> Self {
        Self { tail: Mutex::new(Tail { bytes: VecDeque::new(), cut: false }), most_bytes }
    }

    fn keep(&self, lines: &[u8]) {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner).push(lines, self.most_bytes);
    }

    pub fn text(&self) -> String {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner).text()
    }
}

impl io::Write for &Recent {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.keep(lines);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
    RECENT.keep(lines);
}

/// Whole lines, 256 KiB at most.
pub fn recently_printed() -> String {
    RECENT.text()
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
