//! What both languages require of windows that overlap.

use fuseline_plan::{Diagnostic, Span, WindowShape};

use crate::Result;

/// A window of 100 days may still start every second.
const MAX_WINDOWS_PER_ROW: i64 = 10_000_000;

/// Both lengths are in milliseconds, and above zero.
pub fn shape(slide: i64, size: i64, span: Span) -> Result<WindowShape> {
    check_overlap("slide", slide, size, span).map(|()| WindowShape::Hop { slide, size })
}

pub fn cumulating(step: i64, size: i64, span: Span) -> Result<WindowShape> {
    check_divides("step", step, size, span)?;
    check_overlap("step", step, size, span).map(|()| WindowShape::Cumulate { step, size })
}

fn check_overlap(name: &str, slide: i64, size: i64, span: Span) -> Result<()> {
    let windows = (size - 1) / slide + 1;
    if windows > MAX_WINDOWS_PER_ROW {
        let message = format!("each row would be in {windows} windows, and the limit is {MAX_WINDOWS_PER_ROW}");
        return Err(Diagnostic::new(message)
            .at(span)
            .help(format!("lengthen the {name}, which comes first, or shorten the size")));
    }
    Ok(())
}

/// A hopping aggregate merges slices of one slide, so they must fill the window.
pub fn check_slices(shape: WindowShape, span: Span) -> Result<()> {
    if let WindowShape::Hop { slide, size } = shape { check_divides("slide", slide, size, span) } else { Ok(()) }
}

fn check_divides(name: &str, slide: i64, size: i64, span: Span) -> Result<()> {
    if size % slide == 0 {
        return Ok(());
    }
    let message = format!("the size of this window ({size} ms) is not a multiple of its {name} ({slide} ms)");
    Err(Diagnostic::new(message).at(span).help(format!("the {name} comes first, then a size that it divides")))
}
