//! Tells the reader of a plan what is compiled, and what is not.

use fuseline_expr::{ArithmeticOp, Expr, ExprKind};
use fuseline_plan::Compilation;

use crate::lower::{MAX_EXPRESSION_NODES, MAX_PROGRAM_NODES};

/// How many parts a note names before it counts the rest.
const NAMED_PARTS: usize = 3;

/// About one operator.
#[derive(Default)]
pub(crate) struct Note {
    pub compiled: bool,
    /// What runs in vector kernels.
    parts: Vec<String>,
}

impl Note {
    pub fn leaves_to_kernel(&mut self, expr: &Expr) {
        let ty = &expr.ty.kind;
        self.add(match &expr.kind {
            ExprKind::Call { function, .. } => function.clone(),
            ExprKind::Literal(_) if ty.is_text() => "a string constant".into(),
            ExprKind::Literal(_) => format!("a constant of {ty}"),
            ExprKind::Cast { input, .. } => format!("the cast from {} to {ty}", input.ty.kind),
            ExprKind::Arithmetic(ArithmeticOp::Divide | ArithmeticOp::Remainder, ..) => format!("division of {ty}"),
            ExprKind::Arithmetic(..) => format!("arithmetic on {ty}"),
            ExprKind::Compare(_, left, _) => format!("the comparison of {}", left.ty.kind),
            ExprKind::IsNull(input) => format!("IS NULL on {}", input.ty.kind),
            ExprKind::InList(input, list) => format!("IN with {} values of {}", list.len(), input.ty.kind),
            ExprKind::Case { .. } => format!("CASE of {ty}"),
            ExprKind::Coalesce(_) => format!("COALESCE of {ty}"),
            ExprKind::Field(..) => "access to a field".into(),
            _ => format!("an expression of {ty}"),
        });
    }

    pub fn too_large(&mut self, nodes: usize) {
        self.add(if nodes > MAX_EXPRESSION_NODES {
            format!("an expression of over {MAX_EXPRESSION_NODES} nodes")
        } else {
            format!("what is beyond the first {MAX_PROGRAM_NODES} nodes")
        });
    }

    fn add(&mut self, part: String) {
        if !self.parts.contains(&part) {
            self.parts.push(part);
        }
    }

    /// `idle` is the note of an operator that computes nothing.
    pub fn compilation(&self, idle: &str) -> Compilation {
        let kernels = match self.parts.as_slice() {
            [] => None,
            [only] => Some(format!("{only} runs in a vector kernel")),
            [first @ .., last] if first.len() < NAMED_PARTS => {
                Some(format!("{} and {last} run in vector kernels", first.join(", ")))
            }
            all => {
                let (named, rest) = all.split_at(NAMED_PARTS);
                Some(format!("{} and {} more run in vector kernels", named.join(", "), rest.len()))
            }
        };
        let note = match (self.compiled, kernels) {
            (true, Some(kernels)) => format!("compiled; {kernels}"),
            (true, None) => "compiled".into(),
            (false, Some(kernels)) => kernels,
            (false, None) => idle.into(),
        };
        Compilation { compiled: self.compiled, note, ir: None }
    }
}

pub(crate) fn not_compiled(reason: impl Into<String>) -> Compilation {
    Compilation { compiled: false, note: reason.into(), ir: None }
}
