//! Takes conditions apart and puts them together, for those who move their parts.

use crate::{CompareOp, Expr, ExprKind, TypeKind, Value, build};

impl Expr {
    /// The conditions that are all TRUE exactly if this one is, in their order.
    pub fn into_terms(self) -> Vec<Expr> {
        let (mut terms, mut pending) = (Vec::new(), vec![self]);
        while let Some(term) = pending.pop() {
            match (term.as_equality(), &term.kind) {
                (Some(([tested, truth], true)), _) if is_true(truth) => pending.push(tested.clone()),
                (_, ExprKind::And(inner)) => pending.extend(inner.iter().rev().cloned()),
                _ if is_true(&term) => {}
                _ => terms.push(term),
            }
        }
        terms
    }

    /// The filter that keeps what all `terms` keep, and shows one that can fail only the rows that
    /// those before it keep. `None` keeps every row.
    pub fn all_of(terms: Vec<Expr>) -> Option<Expr> {
        let last_fallible = terms.iter().rposition(Expr::can_fail).unwrap_or(0);
        // AND shields its later terms from FALSE but not from NULL.
        let shield = |(at, term): (usize, Expr)| {
            if term.ty.nullable && at < last_fallible {
                build::is_truth(term, true).expect("a term is a condition")
            } else {
                term
            }
        };
        let mut terms: Vec<_> = terms.into_iter().enumerate().map(shield).collect();
        let ty = TypeKind::Boolean.not_null().with_nullable(terms.iter().any(|term| term.ty.nullable));
        if terms.len() > 1 { Some(Expr { kind: ExprKind::And(terms), ty }) } else { terms.pop() }
    }

    /// The operands of `=` or of IS NOT DISTINCT FROM, and whether it is the latter.
    pub fn as_equality(&self) -> Option<([&Expr; 2], bool)> {
        match &self.kind {
            ExprKind::Compare(CompareOp::Equal, left, right) => Some(([left, right], false)),
            ExprKind::Not(negated) => match &negated.kind {
                ExprKind::Compare(CompareOp::Distinct, left, right) => Some(([left, right], true)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether it is, or holds, an expression that passes the test.
    pub fn contains(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.contains(test))
    }

    /// Whether it reads [`Chunk::watermarks`](crate::Chunk), which its job must then fill in for every row.
    pub fn is_current_watermark(&self) -> bool {
        matches!(&self.kind, ExprKind::Call { function, .. } if function == "CURRENT_WATERMARK")
    }

    /// The same expression with each column `i` at `position(i)`.
    pub fn renumbered(mut self, position: &dyn Fn(usize) -> usize) -> Self {
        self.replace_columns(&mut |column, ty| Expr::column(position(column), ty.clone()));
        self
    }
}

/// The operands of an equality in a form in which equal values have equal bytes, if there is one.
pub fn as_keys([first, second]: [&Expr; 2]) -> Option<[Expr; 2]> {
    match (&first.ty.kind, &second.ty.kind) {
        (&TypeKind::Decimal { precision, scale }, &TypeKind::Decimal { precision: other, scale: other_scale })
            if scale != other_scale =>
        {
            let digits = (precision - scale).max(other - other_scale);
            let scale = scale.max(other_scale);
            let common = (digits + scale <= 38).then_some(TypeKind::Decimal { precision: digits + scale, scale })?;
            Some([build::cast(first.clone(), common.clone()).ok()?, build::cast(second.clone(), common).ok()?])
        }
        _ => Some([first.clone(), second.clone()]),
    }
}

fn is_true(expr: &Expr) -> bool {
    expr.as_literal() == Some(&Value::Bool(true))
}
