//! Flow's `process` and `reduce`: a small program for each key, with variables and one timer.

use fuseline_expr::{Expr, Field, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub keys: Vec<Expr>,
    /// The input columns that `on_row` reads.
    pub columns: Vec<usize>,
    /// The input's event time, which orders the rows and drives the timer. With `None`, rows count
    /// as they arrive, and the clock drives it.
    pub time: Option<usize>,
    /// Each with the value that it starts from.
    pub state: Vec<(Field, Value)>,
    /// Its expressions read the state, and then `columns`.
    pub on_row: Vec<Action>,
    /// Its expressions read the state, the keys, and the timer's time.
    pub on_timer: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Gives the variable at this position a value of its type.
    Set(usize, Expr),
    Emit(Vec<Expr>),
    /// Moves the timer to so many milliseconds from now, or cancels it.
    Timer(Option<i64>),
    When(Expr, Vec<Action>),
}
