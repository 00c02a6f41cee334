//! Bounds the size of an expression. IN, BETWEEN and a simple CASE repeat an operand, so nesting them
//! there would otherwise double the size at each level.

use crate::{Expr, ExprKind, TypeError, UserFunction, Value};

const MAX_TERMS: usize = 250_000;

/// Constants count as one term for each so many bytes that they take.
const BYTES_PER_TERM: usize = 256;

/// Checks that `copies` of an expression fit into one.
pub fn check_size(expr: &Expr, copies: usize) -> Result<(), TypeError> {
    if expr.terms().saturating_mul(copies) <= MAX_TERMS {
        return Ok(());
    }
    let error = TypeError::new(format!("the expression has more than {MAX_TERMS} terms once it is written out"));
    Err(error.advise("compute its inner parts as columns of a subquery"))
}

impl Expr {
    /// Its size once it is written out.
    pub(crate) fn terms(&self) -> usize {
        let mut terms = 0_usize;
        self.walk(&mut |part| terms += 1 + part.constant_terms() + part.applied().map_or(0, UserFunction::terms));
        terms
    }

    /// How many terms would take the room of its own constants; none, unless they are long or many.
    pub fn constant_terms(&self) -> usize {
        let taken = match &self.kind {
            ExprKind::Literal(value) => bytes(value),
            ExprKind::InList(_, values) => values.iter().map(bytes).sum(),
            _ => 0,
        };
        taken / BYTES_PER_TERM
    }
}

fn bytes(value: &Value) -> usize {
    let held = match value {
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(parts) | Value::Row(parts) => parts.iter().map(bytes).sum(),
        _ => 0,
    };
    size_of::<Value>() + held
}
