//! Functions that users declare as an expression over their parameters.
//!
//! A call becomes that expression with the arguments written into it. Where this would repeat much
//! work or a random draw, it is an [`ExprKind::Apply`] instead, which computes each argument once.
//! So nested calls grow with their number, and not with its power.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Expr, ExprKind, Field, TypeError, build};

/// The largest body, counting those of the functions that it calls.
const MAX_BODY_TERMS: usize = 25_000;

/// The largest body that is written out, and the most terms that repeating arguments may add to it.
const MAX_INLINED_TERMS: usize = 128;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserFunction {
    pub name: String,
    pub parameters: Vec<Field>,
    /// Its columns are the parameters.
    pub body: Expr,
    terms: usize,
    depth: usize,
}

impl UserFunction {
    pub fn new(name: String, parameters: Vec<Field>, body: Expr) -> Result<Self, TypeError> {
        let terms = body.terms();
        if terms > MAX_BODY_TERMS {
            let message = format!("the function `{name}` has more than {MAX_BODY_TERMS} terms once it is written out");
            return Err(TypeError::new(message).advise("call each function that it uses only once, on fewer levels"));
        }
        Ok(Self { name, parameters, depth: body.depth(), body, terms })
    }

    pub fn terms(&self) -> usize {
        self.terms
    }

    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    pub fn call(self: &Arc<Self>, arguments: Vec<Expr>) -> Result<Expr, TypeError> {
        if arguments.len() != self.parameters.len() {
            let listed: Vec<_> = self.parameters.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
            let message =
                format!("`{}` was given {} arguments, and takes {}", self.name, arguments.len(), listed.len());
            return Err(TypeError::new(message).advise(format!(
                "it is declared as {}({})",
                self.name,
                listed.join(", ")
            )));
        }
        let fit = |(argument, parameter): (Expr, &Field)| {
            build::assign(argument, &parameter.ty).map_err(|error| TypeError {
                message: format!("the parameter `{}` of `{}`: {}", parameter.name, self.name, error.message),
                ..error
            })
        };
        let arguments: Vec<_> = arguments.into_iter().zip(&self.parameters).map(fit).collect::<Result<_, _>>()?;
        if self.is_worth_inlining(&arguments) {
            return Ok(self.body_over(&arguments));
        }
        Ok(Expr { kind: ExprKind::Apply { function: self.clone(), arguments }, ty: self.body.ty.clone() })
    }

    /// The body with these in the places of the parameters.
    pub fn body_over(&self, arguments: &[Expr]) -> Expr {
        let mut body = self.body.clone();
        body.replace_columns(&mut |at, _| arguments[at].clone());
        body
    }

    fn is_worth_inlining(&self, arguments: &[Expr]) -> bool {
        if self.terms > MAX_INLINED_TERMS {
            return false;
        }
        let mut mentions = vec![0_usize; arguments.len()];
        self.body.walk(&mut |part| part.as_column().into_iter().for_each(|at| mentions[at] += 1));
        let mut repeated = arguments.iter().zip(mentions).filter(|(_, mentions)| *mentions > 1);
        let added: usize = repeated.clone().map(|(argument, mentions)| (mentions - 1) * (argument.terms() - 1)).sum();
        added <= MAX_INLINED_TERMS && repeated.all(|(argument, _)| argument.is_deterministic())
    }
}
