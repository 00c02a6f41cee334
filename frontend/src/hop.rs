//! What both languages require of a hopping window.

use fuseline_plan::{Diagnostic, Span, WindowShape};

use crate::Result;

/// A window of 100 days may still start every second.
const MAX_WINDOWS_PER_ROW: i64 = 10_000_000;

/// Both lengths are in milliseconds, and above zero.
pub fn shape(slide: i64, size: i64, span: Span) -> Result<WindowShape> {
    let windows = (size - 1) / slide + 1;
    if windows > MAX_WINDOWS_PER_ROW {
        let message = format!("each row would be in {windows} windows, and the limit is {MAX_WINDOWS_PER_ROW}");
        return Err(Diagnostic::new(message)
            .at(span)
            .help("lengthen the slide, which comes first, or shorten the size"));
    }
    Ok(WindowShape::Hop { slide, size })
}

/// A hopping aggregate merges slices of one slide, so they must fill the window.
pub fn check_slices(shape: WindowShape, span: Span) -> Result<()> {
    match shape {
        WindowShape::Hop { slide, size } if size % slide != 0 => {
            let message = format!("the size of this window ({size} ms) is not a multiple of its slide ({slide} ms)");
            Err(Diagnostic::new(message).at(span).help("the slide comes first, then a size that it divides"))
        }
        _ => Ok(()),
    }
}
