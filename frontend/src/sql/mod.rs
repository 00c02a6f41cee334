//! Flink SQL: `syntax` parses it, `bind` turns queries into graphs, and `execute` carries out statements.

mod alter;
mod bind;
mod execute;
mod fragment;
mod like;
mod refusal;
mod show;
mod syntax;
#[cfg(test)]
mod tests;
mod user_functions;

pub(crate) use bind::{Binder, Column, Item, MAX_LENGTH, Relation, Role};
pub(crate) use syntax::Tokens;
pub use syntax::is_complete;
pub(crate) use user_functions::UserFunctions;
