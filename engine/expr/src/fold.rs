//! Constant folding, and what a planner must know before it moves an expression.

use std::mem;

use crate::eval::cast;
use crate::{ArithmeticOp, Chunk, Context, Evaluator, Expr, ExprKind, Layout, Value, functions};

/// Replaces constant parts by their values. One that would fail is left to fail when a row meets it.
/// The result has the same type, except that it may have become NOT NULL.
pub fn fold(mut expr: Expr, context: &Context) -> Expr {
    fold_in_place(&mut expr, context);
    expr
}

fn fold_in_place(expr: &mut Expr, context: &Context) {
    for operand in expr.operands_mut() {
        fold_in_place(operand, context);
    }
    if let Some(simpler) = drop_decided(&mut expr.kind) {
        *expr = simpler;
    } else if !matches!(expr.kind, ExprKind::Column(_) | ExprKind::Literal(_))
        && !expr.is_volatile_itself()
        && expr.operands().iter().all(|operand| operand.as_literal().is_some())
        && let Some(constant) = evaluate_constant(expr, context)
    {
        *expr = constant;
    }
}

/// The literal that an expression without columns comes to, unless it fails.
pub(crate) fn evaluate_constant(expr: &Expr, context: &Context) -> Option<Expr> {
    let array = Evaluator::new(expr, context).ok()?.evaluate(&Chunk::new(Vec::new(), 1)).ok()?;
    Some(Expr::literal(Value::at(&array, 0, &expr.ty), expr.ty.kind.clone()))
}

/// Removes the operands that constants rule out. Gives the one that is left, if that is all.
fn drop_decided(kind: &mut ExprKind) -> Option<Expr> {
    let is = |expr: &Expr, truth: bool| expr.as_literal() == Some(&Value::Bool(truth));
    let is_or = matches!(kind, ExprKind::Or(_));
    let operands = match kind {
        ExprKind::And(terms) | ExprKind::Or(terms) => {
            if let Some(decisive) = terms.iter().position(|term| is(term, is_or)) {
                return Some(terms.swap_remove(decisive));
            }
            terms.retain(|term| !is(term, !is_or));
            terms
        }
        ExprKind::Coalesce(values) => {
            values.retain(|value| value.as_literal() != Some(&Value::Null));
            if let Some(last) = values.iter().position(|value| !value.ty.nullable) {
                values.truncate(last + 1);
            }
            values
        }
        ExprKind::Case { branches, otherwise } => {
            branches.retain(|(when, _)| when.as_literal().is_none() || is(when, true));
            if let Some(certain) = branches.iter().position(|(when, _)| is(when, true)) {
                **otherwise = branches.drain(certain..).next()?.1;
            }
            let emptied = Expr::literal(Value::Null, otherwise.ty.kind.clone());
            return branches.is_empty().then(|| mem::replace(&mut **otherwise, emptied));
        }
        _ => return None,
    };
    if operands.len() == 1 { operands.pop() } else { None }
}

impl Expr {
    /// Whether some row could make this expression fail.
    pub fn can_fail(&self) -> bool {
        self.can_fail_itself() || self.operands().into_iter().any(Self::can_fail)
    }

    /// Whether equal rows always give equal results.
    pub fn is_deterministic(&self) -> bool {
        !self.is_volatile_itself() && self.operands().into_iter().all(Self::is_deterministic)
    }

    /// Like [`Expr::can_fail`], but whatever its operands do.
    pub fn can_fail_itself(&self) -> bool {
        match &self.kind {
            ExprKind::Cast { input, lenient } => !lenient && cast::can_fail(&input.ty.kind, &self.ty.kind),
            ExprKind::Arithmetic(ArithmeticOp::Divide | ArithmeticOp::Remainder, _, divisor) => {
                !matches!(self.ty.layout(), Layout::F32 | Layout::F64)
                    && matches!(divisor.as_literal(), None | Some(Value::Int(0) | Value::Decimal(0)))
            }
            ExprKind::Arithmetic(..) => self.ty.kind.is_finer_than_millis(),
            ExprKind::Call { function, .. } => functions::can_fail(function),
            ExprKind::Apply { function, .. } => function.body.can_fail(),
            _ => false,
        }
    }

    pub(crate) fn is_volatile_itself(&self) -> bool {
        matches!(&self.kind, ExprKind::Call { function, .. } if !functions::is_deterministic(function))
            || self.applied().is_some_and(|function| !function.body.is_deterministic())
    }
}
