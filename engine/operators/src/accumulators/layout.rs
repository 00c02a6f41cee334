//! Where the fixed-width state of calls lies in a group's words. Calls share identical cells.

use fuseline_expr::{AggregateCall, AggregateFunction, Expr, ExprKind, Layout, Type, TypeKind};
use fuseline_jit::{Accumulate, Options, Update, UpdateOp};
use fuseline_plan::Compilation;

/// The cell that counts all rows.
pub const ROW_COUNT: usize = 0;

pub struct WordLayout {
    /// What a row does to each cell.
    pub updates: Vec<Update>,
    /// The type in which each cell is exported.
    pub types: Vec<Type>,
    pub stride: usize,
    /// Whether the next call may use cells that are already there.
    pub shares: bool,
}

impl WordLayout {
    pub fn new() -> Self {
        let mut layout = Self { updates: Vec::new(), types: Vec::new(), stride: 0, shares: true };
        layout.count(&[], &None);
        layout
    }

    /// The cells of a call, in the order of its partial result, or `None` if it needs more than words.
    pub fn add(&mut self, call: &AggregateCall, input_updates: bool) -> Option<Vec<usize>> {
        let argument = call.arguments.first();
        let extreme = match call.function {
            AggregateFunction::Count if !call.distinct => return Some(vec![self.count(&call.arguments, &call.filter)]),
            _ if input_updates && call.sums_floats() => return None,
            function if function.is_sum() && !call.distinct => {
                let sum = self.cell(UpdateOp::Sum, argument, &call.filter, call.running_sum_type()?);
                return Some(vec![sum, self.count(&call.arguments, &call.filter)]);
            }
            AggregateFunction::Min if !input_updates => UpdateOp::Min,
            AggregateFunction::Max if !input_updates => UpdateOp::Max,
            _ => return None,
        };
        let fixed = !matches!(call.ty.layout(), Layout::Text | Layout::Bytes | Layout::List | Layout::Struct);
        fixed.then(|| vec![self.cell(extreme, argument, &call.filter, call.ty.clone())])
    }

    /// What a row of exported cells does to each cell.
    pub fn merges(&self) -> Vec<Update> {
        let merge = |(cell, update): (usize, &Update)| Update {
            op: if update.op == UpdateOp::Count { UpdateOp::Sum } else { update.op },
            argument: Some(Expr::column(cell, self.types[cell].clone())),
            filter: None,
            word: update.word,
        };
        self.updates.iter().enumerate().map(merge).collect()
    }

    /// How rows of `input` would be taken in, or, without it, exported cells.
    pub fn describe(&self, input: Option<&[Type]>, options: &Options, with_ir: bool) -> Compilation {
        match input {
            Some(input) => Accumulate::describe(input, &self.updates, self.stride, options, with_ir),
            None => Accumulate::describe(&self.types, &self.merges(), self.stride, options, with_ir),
        }
    }

    /// Counts the rows in which no argument is NULL.
    fn count(&mut self, arguments: &[Expr], filter: &Option<Expr>) -> usize {
        let ty = TypeKind::BigInt.not_null();
        let needed: Vec<_> = arguments.iter().filter(|argument| argument.ty.nullable || argument.can_fail()).collect();
        let Some((last, others)) = needed.split_last() else { return self.cell(UpdateOp::Count, None, filter, ty) };
        let test = |kind| Expr { kind, ty: TypeKind::Boolean.not_null() };
        let present =
            |argument: &&Expr| test(ExprKind::Not(Box::new(test(ExprKind::IsNull(Box::new((*argument).clone()))))));
        let mut terms: Vec<_> = filter.iter().cloned().chain(others.iter().map(present)).collect();
        let filter = match terms.len() {
            0 | 1 => terms.pop(),
            _ => Some(Expr { kind: ExprKind::And(terms), ty: TypeKind::Boolean.nullable() }),
        };
        self.cell(UpdateOp::Count, Some(last), &filter, ty)
    }

    fn cell(&mut self, op: UpdateOp, argument: Option<&Expr>, filter: &Option<Expr>, ty: Type) -> usize {
        let same = |other: &Update| other.op == op && other.argument.as_ref() == argument && other.filter == *filter;
        self.updates.iter().position(same).filter(|_| self.shares).unwrap_or_else(|| {
            self.updates.push(Update { op, argument: argument.cloned(), filter: filter.clone(), word: self.stride });
            self.stride += match op {
                _ if ty.layout() == Layout::I128 => 3,
                UpdateOp::Count | UpdateOp::Sum => 1,
                UpdateOp::Min | UpdateOp::Max => 2,
            };
            self.types.push(ty.with_nullable(true));
            self.updates.len() - 1
        })
    }
}
