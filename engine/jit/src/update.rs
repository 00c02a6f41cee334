//! What a row does to an accumulator, and how accumulators lie in a group's words.

use fuseline_expr::{Expr, Fault, Layout, Result};

/// Changes one accumulator for each row whose filter is TRUE and whose argument is not NULL.
#[derive(Clone, Debug)]
pub struct Update {
    pub op: UpdateOp,
    /// Only [`UpdateOp::Count`] can do without. The filter shields it.
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
    /// Where the accumulator starts among its group's words, which are all zero when fresh.
    pub word: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UpdateOp {
    /// An `i64`. A retraction subtracts.
    Count,
    /// A wrapping `i64`, or an `f64`, or for decimals the low and high words of an `i128` and then
    /// a word that is 1 once the sum has passed 38 digits. A retraction subtracts.
    Sum,
    /// A word that is 1 once there is a value, and then the value as an `i64`, `f64` or `i128`.
    /// Any number beats NaN, so the order of rows does not matter. For inserts only.
    Min,
    /// As [`UpdateOp::Min`].
    Max,
}

/// How an accumulator holds its argument's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Integer,
    Float,
    Decimal,
}

/// An update without its expressions, known to lie within a group's words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Accumulator {
    pub op: UpdateOp,
    pub number: Number,
    pub word: usize,
    pub stride: usize,
}

impl Accumulator {
    pub fn new(update: &Update, stride: usize) -> Result<Self> {
        use Layout::*;
        let Update { op, word, .. } = *update;
        let number = match (op, update.argument.as_ref().map(|argument| argument.ty.layout())) {
            (UpdateOp::Count, _) | (_, Some(Bool | I8 | I16 | I32 | I64)) => Number::Integer,
            (_, Some(F32 | F64)) => Number::Float,
            (_, Some(I128)) => Number::Decimal,
            _ => return Err(Fault::internal(format!("{op:?} needs an argument of fixed width"))),
        };
        let words = match (op, number) {
            (_, Number::Decimal) => 3,
            (UpdateOp::Count | UpdateOp::Sum, _) => 1,
            (UpdateOp::Min | UpdateOp::Max, _) => 2,
        };
        // Compiled code reaches a word by a 32-bit offset in bytes.
        if word.saturating_add(words) > stride.min(i32::MAX as usize / 8) {
            return Err(Fault::internal(format!("{op:?} at word {word} does not fit a group of {stride} words")));
        }
        Ok(Self { op, number, word, stride })
    }
}
