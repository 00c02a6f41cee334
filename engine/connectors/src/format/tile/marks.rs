//! Finds the line ends of a window, and the bytes at which a value may end, 64 bytes at a time.

use super::MAX_LINES;
use super::window::{WINDOW, Window};
use crate::format::scan;

const STEP: usize = 64;

pub struct Marks {
    /// A bit for each byte of the lines: whether it is a stop or a control character.
    pub stops: [u8; WINDOW / 8 + 16],
    /// Where each line starts, and then where the last one's successor does.
    starts: [u16; 2 * MAX_LINES],
    pub lines: usize,
}

impl Default for Marks {
    fn default() -> Self {
        Self { stops: [0; WINDOW / 8 + 16], starts: [0; 2 * MAX_LINES], lines: 0 }
    }
}

impl Marks {
    #[inline(always)]
    pub fn start_of(&self, line: usize) -> usize {
        self.starts[line].into()
    }

    /// Marks up to `most` whole lines among the first `length` bytes.
    pub fn find(&mut self, window: &Window, length: usize, stops: [u8; 2], most: usize) {
        #[cfg(target_arch = "x86_64")]
        if super::loops::has_avx2() {
            // SAFETY: the processor has just been found to have these instructions.
            return unsafe { self.find_with_avx2(window, length, stops, most) };
        }
        self.find_by(window, length, most, |bytes| classify(bytes, stops));
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1")]
    fn find_with_avx2(&mut self, window: &Window, length: usize, [a, b]: [u8; 2], most: usize) {
        use std::arch::x86_64::*;
        let [a, b, control, line_end] = [a, b, 0x1f, b'\n'].map(|byte| _mm256_set1_epi8(byte as i8));
        self.find_by(window, length, most, |bytes| {
            let (mut stops, mut line_ends) = (0, 0);
            for (half, bytes) in bytes.as_chunks::<32>().0.iter().enumerate() {
                // SAFETY: the load reads exactly the 32 bytes of the array.
                let bytes = unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
                let bits = |found| u64::from(_mm256_movemask_epi8(found) as u32) << (32 * half);
                let either = _mm256_or_si256(_mm256_cmpeq_epi8(bytes, a), _mm256_cmpeq_epi8(bytes, b));
                stops |= bits(_mm256_or_si256(either, _mm256_cmpeq_epi8(bytes, _mm256_min_epu8(bytes, control))));
                line_ends |= bits(_mm256_cmpeq_epi8(bytes, line_end));
            }
            (stops, line_ends)
        });
    }

    #[inline(always)]
    fn find_by(&mut self, window: &Window, length: usize, most: usize, classify: impl Fn(&[u8; STEP]) -> (u64, u64)) {
        let steps = &window.as_chunks::<STEP>().0[..length.min(WINDOW).div_ceil(STEP)];
        let mut lines = 0;
        for (step, (bytes, marked)) in steps.iter().zip(self.stops.as_chunks_mut().0).enumerate() {
            let (stops, mut line_ends) = classify(bytes);
            *marked = stops.to_le_bytes();
            // Whether a step holds a line end cannot be foreseen, so one is written in any case.
            loop {
                self.starts[(lines + 1) % (2 * MAX_LINES)] =
                    (step * STEP + 1) as u16 + line_ends.trailing_zeros() as u16;
                lines += usize::from(line_ends != 0);
                line_ends &= line_ends.wrapping_sub(1);
                if line_ends == 0 {
                    break;
                }
            }
            if lines >= most {
                break;
            }
        }
        self.lines = self.starts[1..=lines.min(most)].partition_point(|next| usize::from(*next) <= length);
    }
}

/// The stops and the line ends among the bytes, on any processor.
#[inline(always)]
fn classify(bytes: &[u8; STEP], [a, b]: [u8; 2]) -> (u64, u64) {
    let join = |bits: &dyn Fn([u8; 16]) -> u32| {
        bytes.as_chunks().0.iter().rev().fold(0, |all, quarter| all << 16 | u64::from(bits(*quarter)))
    };
    (join(&|bytes| scan::stops(bytes, a, b)), join(&|bytes| scan::within(bytes, b'\n', b'\n')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_the_same_on_every_processor() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..50 {
            let sparseness = random.u8(1..);
            let window: Window =
                std::array::from_fn(|_| if random.u8(..sparseness) == 0 { b'\n' } else { random.u8(..) });
            let (length, most, stops) =
                (random.usize(..2 * WINDOW), random.usize(1..=MAX_LINES), [random.u8(..), b'"']);
            let (mut best, mut portable) = (Marks::default(), Marks::default());
            best.find(&window, length, stops, most);
            portable.find_by(&window, length, most, |bytes| classify(bytes, stops));
            let starts = (1..=length.min(WINDOW) as u16).filter(|at| window[usize::from(*at) - 1] == b'\n');
            assert_eq!(best.starts[1..=best.lines], starts.take(most).collect::<Vec<_>>());
            assert_eq!((best.lines, best.starts, best.stops), (portable.lines, portable.starts, portable.stops));
        }
    }
}
