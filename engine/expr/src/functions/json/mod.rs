//! JSON in strings: reading it by paths, and writing values as it.

mod construct;
mod document;
mod extract;
mod path;
mod text;

pub(super) use self::document::MAX_DEPTH;
pub(super) use self::path::MAX_VISITS;
use super::declare::{Call, Function};
use super::prepared::literal_text;
use crate::{Expr, TypeError};

pub(super) fn functions() -> Vec<Function> {
    extract::functions().into_iter().chain(construct::functions()).collect()
}

/// The parser passes the clauses of a call as constant words after its values.
fn word(arguments: &[Expr], at: usize) -> &str {
    arguments.get(at).and_then(literal_text).unwrap_or_default()
}

fn check_word(call: &Call, at: usize, words: &[&str]) -> Result<(), TypeError> {
    if words.contains(&word(&call.arguments, at)) {
        return Ok(());
    }
    Err(TypeError::new(format!("{} lacks its clauses", call.name)).advise("write its name without backticks"))
}
