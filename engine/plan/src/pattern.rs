//! MATCH_RECOGNIZE.
//!
//! A match keeps no rows. Whatever its conditions and measures read of them, such as `LAST(A.x)` or
//! `SUM(B.y)`, is a register that each row updates.

use fuseline_expr::{Expr, Field, Value};
use serde::{Deserialize, Serialize};

/// Gives the keys and then the registers of each match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    /// The input columns that it reads, the keys first. The positions below are in this list, and
    /// expressions read these columns and then the registers.
    pub columns: Vec<usize>,
    pub keys: usize,
    /// The event time; with `None`, rows count as they arrive.
    pub time: Option<usize>,
    /// Orders the rows of one event time.
    pub ties: Vec<Tie>,
    /// Each with the value that it starts from.
    pub registers: Vec<(Field, Value)>,
    pub variables: Vec<PatternVariable>,
    pub skip: Skip,
    /// A match must be shorter than this, in milliseconds.
    pub within: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tie {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PatternVariable {
    pub name: String,
    pub repeat: Repeat,
    pub condition: Option<Expr>,
    /// The registers after a row that meets the condition.
    pub updates: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    pub least: u32,
    pub most: Option<u32>,
    pub appetite: Appetite,
}

/// What a variable that has had enough rows does with one that it could take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Appetite {
    /// Takes it, and no later variable gets it.
    Greedy,
    /// Both ways are tried. If they end on the same row, taking wins.
    Eager,
    /// Both ways are tried. If they end on the same row, leaving wins.
    Reluctant,
}

/// Where the search goes on after a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Skip {
    ToNextRow,
    PastLastRow,
    /// To the first row of this variable.
    ToFirst(usize),
    ToLast(usize),
}

impl std::fmt::Display for PatternVariable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)?;
        match (self.repeat.least, self.repeat.most) {
            (1, Some(1)) => Ok(()),
            (0, Some(1)) => f.write_str("?"),
            (0, None) => f.write_str("*"),
            (1, None) => f.write_str("+"),
            (least, None) => write!(f, "{{{least},}}"),
            (least, Some(most)) if least == most => write!(f, "{{{least}}}"),
            (least, Some(most)) => write!(f, "{{{least},{most}}}"),
        }?;
        f.write_str(if self.repeat.appetite == Appetite::Reluctant { "?" } else { "" })
    }
}
