//! Patterns, compiled once if they are constant and remembered if they come with the rows.

use hashbrown::HashMap;

use super::declare::{Call, Site};
use crate::{Expr, Fault, Result, TypeError, Value};

/// Patterns from rows that are remembered at a time.
const REMEMBERED: usize = 64;

type Compile<T> = dyn Fn(&str) -> Result<T> + Send;

pub(super) enum Prepared<T> {
    Constant(Result<T>),
    PerRow { compile: Box<Compile<T>>, known: HashMap<String, Result<T>> },
}

impl<T> Prepared<T> {
    /// For the pattern that is argument `at` of a call.
    pub fn new(site: &Site, at: usize, compile: impl Fn(&str) -> Result<T> + Send + 'static) -> Self {
        match site.arguments.get(at).and_then(literal_text) {
            Some(pattern) => Self::Constant(compile(pattern)),
            None => Self::PerRow { compile: Box::new(compile), known: HashMap::new() },
        }
    }

    #[inline]
    pub fn get(&mut self, pattern: &str) -> Result<&mut T, &Fault> {
        let compiled = match self {
            Self::Constant(compiled) => compiled,
            Self::PerRow { compile, known } => {
                if known.len() > REMEMBERED {
                    known.clear();
                }
                known.entry_ref(pattern).or_insert_with(|| compile(pattern))
            }
        };
        compiled.as_mut().map_err(|fault| &*fault)
    }

    /// Fails the job if the pattern is bad.
    #[inline]
    pub fn require(&mut self, pattern: &str) -> Result<&mut T> {
        self.get(pattern).map_err(Fault::clone)
    }
}

pub(super) fn literal_text(expr: &Expr) -> Option<&str> {
    if let Some(Value::Text(text)) = expr.as_literal() { Some(text) } else { None }
}

/// Refuses a bad literal pattern before the job starts.
pub(super) fn check_pattern<T>(call: &Call, at: usize, compile: impl Fn(&str) -> Result<T>) -> Result<(), TypeError> {
    match call.arguments.get(at).and_then(literal_text).map(compile) {
        Some(Err(fault)) => Err(fault.into()),
        _ => Ok(()),
    }
}
