//! The operation that keeps one row for each primary key.

use serde::{Deserialize, Serialize};

/// Passes on its input's columns, as the changes of a table with one row for each key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upsert {
    pub keys: Vec<usize>,
    pub rule: UpsertRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpsertRule {
    /// For a feed that may repeat changes: a row replaces its key's, and a delete removes that whatever it holds.
    Replace,
    /// For changes that may have overtaken each other: a key's row is its newest that is not retracted.
    Newest,
}

impl UpsertRule {
    /// As saved state names it, so no spelling may change.
    pub fn canonical(self) -> &'static str {
        match self {
            Self::Replace => "normalize",
            Self::Newest => "materialize",
        }
    }
}
