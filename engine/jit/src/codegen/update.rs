//! Updates of accumulators. A row that is skipped writes back what was there.

use cranelift::codegen::ir::condcodes::FloatCC;
use cranelift::codegen::ir::types::{F64, I64, I128};
use fuseline_expr::decimal::MAX_PRECISION;

use super::cast::resize_float;
use super::decimal::fits;
use super::ir::Reg;
use crate::update::{Accumulator, Number, UpdateOp};

/// The accumulators that a row updates.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    /// The address of the first word.
    pub words: Reg<'a>,
    /// Whether the row is a retraction, if any can be.
    pub retracts: Option<Reg<'a>>,
}

impl<'a> Group<'a> {
    pub fn update(self, accumulator: Accumulator, value: Reg<'a>, taken: Reg<'a>) {
        let offset = accumulator.word as i32 * 8;
        let value = match (accumulator.op, accumulator.number) {
            (UpdateOp::Count, _) => taken.unsigned(),
            (_, Number::Integer) => value.resize(I64),
            (_, Number::Float) => resize_float(value, F64),
            (_, Number::Decimal) => value.resize(I128),
        };
        match accumulator.op {
            UpdateOp::Count => self.words.store(offset, self.words.load(I64, offset) + self.signed(value)),
            UpdateOp::Sum => self.sum(offset, self.signed(value), taken),
            UpdateOp::Min | UpdateOp::Max => self.extreme(accumulator.op, offset, value, taken),
        }
    }

    fn signed(self, value: Reg<'a>) -> Reg<'a> {
        self.retracts.map_or(value, |retracts| value.negate_if(retracts))
    }

    fn sum(self, offset: i32, value: Reg<'a>, taken: Reg<'a>) {
        let before = self.words.load(value.ty(), offset);
        let after = taken.choose(before + value, before);
        self.words.store(offset, after);
        if value.ty() == I128 {
            self.mark(offset + 16, taken & !fits(after, MAX_PRECISION));
        }
    }

    fn extreme(self, op: UpdateOp, offset: i32, value: Reg<'a>, taken: Reg<'a>) {
        let best = self.words.load(value.ty(), offset + 8);
        let (low, high) = if op == UpdateOp::Min { (value, best) } else { (best, value) };
        let better = if value.ty().is_float() {
            low.compare_float(FloatCC::LessThan, high) | best.compare_float(FloatCC::Unordered, best)
        } else {
            low.below(high)
        };
        let is_first = self.mark(offset, taken).equals(0);
        self.words.store(offset + 8, (taken & (is_first | better)).choose(value, best));
    }

    /// Sets a word to 1 if `condition` holds, and gives what it was.
    fn mark(self, offset: i32, condition: Reg<'a>) -> Reg<'a> {
        let before = self.words.load(I64, offset);
        self.words.store(offset, before | condition.unsigned());
        before
    }
}
