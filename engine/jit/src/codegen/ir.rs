//! Cranelift instructions as Rust operators, so that generated arithmetic reads as arithmetic.
//!
//! A condition is an `I8` that is 0 or 1.

use std::cell::{Cell, RefCell};
use std::ops;

use cranelift::codegen::cursor::{Cursor, FuncCursor};
use cranelift::codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift::codegen::ir::types::{I8, I64, I128};
use cranelift::codegen::ir::{Block, Function, InstBuilder, MemFlagsData, Type, Value};

/// A function under construction.
pub(super) struct Ir {
    function: RefCell<Function>,
    block: Cell<Block>,
}

impl Ir {
    /// Starts in `entry`, a block of `function`.
    pub fn new(function: Function, entry: Block) -> Self {
        Self { function: RefCell::new(function), block: Cell::new(entry) }
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// Appends to `block` from now on.
    pub fn enter(&self, block: Block) {
        self.block.set(block);
    }

    pub fn emit<T>(&self, instruction: impl FnOnce(&mut FuncCursor) -> T) -> T {
        instruction(&mut FuncCursor::new(&mut self.function.borrow_mut()).at_bottom(self.block.get()))
    }

    pub fn value(&self, instruction: impl FnOnce(&mut FuncCursor) -> Value) -> Reg<'_> {
        Reg { ir: self, value: self.emit(instruction) }
    }

    pub fn parameter(&self, block: Block, ty: Type) -> Reg<'_> {
        self.value(|at| at.func.dfg.append_block_param(block, ty))
    }

    pub fn int(&self, ty: Type, number: i128) -> Reg<'_> {
        match ty {
            I128 => self.int(I64, number).concat(self.int(I64, number >> 64)),
            _ => self.value(|at| at.ins().iconst(ty, number as i64)),
        }
    }

    pub fn truth(&self, holds: bool) -> Reg<'_> {
        self.int(I8, holds.into())
    }
}

/// A value of the generated code.
#[derive(Clone, Copy)]
pub(super) struct Reg<'a> {
    pub ir: &'a Ir,
    pub value: Value,
}

/// The second operand of an instruction: a value, or a constant that takes the type of the first.
pub(super) trait Operand<'a> {
    fn beside(self, first: Reg<'a>) -> Reg<'a>;
}

impl<'a> Operand<'a> for Reg<'a> {
    fn beside(self, _: Reg<'a>) -> Reg<'a> {
        self
    }
}

impl<'a> Operand<'a> for i128 {
    fn beside(self, first: Reg<'a>) -> Reg<'a> {
        first.ir.int(first.ty(), self)
    }
}

/// Implements an operator by one instruction for integers, and by another for floats if given.
macro_rules! operator {
    ($operator:ident, $method:ident, $integer:ident $(, $float:ident)?) => {
        impl<'a, Right: Operand<'a>> ops::$operator<Right> for Reg<'a> {
            type Output = Self;

            fn $method(self, right: Right) -> Self {
                let right = right.beside(self).value;
                $(if self.ty().is_float() {
                    return self.map(|at, left| at.ins().$float(left, right));
                })?
                self.map(|at, left| at.ins().$integer(left, right))
            }
        }
    };
}

operator!(Add, add, iadd, fadd);
operator!(Sub, sub, isub, fsub);
operator!(Mul, mul, imul, fmul);
// These two trap on the integers 0 and -1, so a divisor is either known or made safe.
operator!(Div, div, sdiv, fdiv);
operator!(Rem, rem, srem);
operator!(BitAnd, bitand, band);
operator!(BitOr, bitor, bor);
operator!(BitXor, bitxor, bxor);
operator!(Shl, shl, ishl);
operator!(Shr, shr, sshr);

impl ops::Neg for Reg<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        let is_float = self.ty().is_float();
        self.map(|at, value| if is_float { at.ins().fneg(value) } else { at.ins().ineg(value) })
    }
}

impl ops::Not for Reg<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ 1
    }
}

impl<'a> Reg<'a> {
    pub fn ty(self) -> Type {
        self.ir.function.borrow().dfg.value_type(self.value)
    }

    pub fn map(self, instruction: impl FnOnce(&mut FuncCursor, Value) -> Value) -> Self {
        self.ir.value(|at| instruction(at, self.value))
    }

    pub fn compare(self, condition: IntCC, right: impl Operand<'a>) -> Self {
        let right = right.beside(self).value;
        self.map(|at, left| at.ins().icmp(condition, left, right))
    }

    pub fn compare_float(self, condition: FloatCC, right: Self) -> Self {
        self.map(|at, left| at.ins().fcmp(condition, left, right.value))
    }

    pub fn equals(self, right: impl Operand<'a>) -> Self {
        self.compare(IntCC::Equal, right)
    }

    pub fn below(self, right: impl Operand<'a>) -> Self {
        self.compare(IntCC::SignedLessThan, right)
    }

    /// `then` if this condition holds, and else `otherwise`, without a branch.
    pub fn choose(self, then: Self, otherwise: impl Operand<'a>) -> Self {
        let (ty, otherwise) = (then.ty(), otherwise.beside(then));
        if ty.is_float() {
            // On x86, Cranelift selects between floats by a branch.
            self.choose(then.bitcast(ty.as_int()), otherwise.bitcast(ty.as_int())).bitcast(ty)
        } else if ty == I128 {
            // Whole, it could be rewritten to a 128-bit minimum, which has no lowering.
            let (then, otherwise) = (then.split(), otherwise.split());
            self.choose(then.0, otherwise.0).concat(self.choose(then.1, otherwise.1))
        } else {
            self.map(|at, condition| at.ins().select(condition, then.value, otherwise.value))
        }
    }

    pub fn negate_if(self, condition: Self) -> Self {
        condition.choose(-self, self)
    }

    /// Extends an integer by its sign, or cuts it.
    pub fn resize(self, ty: Type) -> Self {
        match self.ty().bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => self.map(|at, value| at.ins().sextend(ty, value)),
            std::cmp::Ordering::Equal => self,
            std::cmp::Ordering::Greater => self.map(|at, value| at.ins().ireduce(ty, value)),
        }
    }

    /// Extends an integer with zeros to 64 bits.
    pub fn unsigned(self) -> Self {
        self.map(|at, value| at.ins().uextend(I64, value))
    }

    pub fn bitcast(self, ty: Type) -> Self {
        self.map(|at, value| at.ins().bitcast(ty, MemFlagsData::new(), value))
    }

    /// The low and high halves of an `I128`.
    pub fn split(self) -> (Self, Self) {
        let (low, high) = self.ir.emit(|at| at.ins().isplit(self.value));
        (Self { value: low, ..self }, Self { value: high, ..self })
    }

    pub fn concat(self, high: Self) -> Self {
        self.map(|at, low| at.ins().iconcat(low, high.value))
    }

    /// Division by a positive constant, rounded down.
    pub fn floor_div(self, divisor: i128) -> Self {
        let quotient = self / divisor;
        quotient + ((self - quotient * divisor) >> 63)
    }

    /// What [`Self::floor_div`] leaves, which is never negative.
    pub fn floor_mod(self, divisor: i128) -> Self {
        let remainder = self % divisor;
        remainder + ((remainder >> 63) & divisor)
    }

    /// Reads from this address.
    pub fn load(self, ty: Type, offset: i32) -> Self {
        self.map(|at, address| at.ins().load(ty, MemFlagsData::new().with_notrap(), address, offset))
    }

    /// Writes to this address.
    pub fn store(self, offset: i32, item: Self) {
        self.ir.emit(|at| at.ins().store(MemFlagsData::new().with_notrap(), item.value, self.value, offset));
    }
}
