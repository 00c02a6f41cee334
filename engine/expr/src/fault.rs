//! What goes wrong: while an expression is typed, and while a job runs.

use std::fmt;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::TypeKind;
use crate::calendar::NANOS_PER_SECOND;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why a running job stopped, in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// What happened and where, as a lower-case phrase with no full stop.
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// The query, its settings or a row: trying again would fail again.
    Input,
    /// A file, a socket or a process: trying again may work.
    Environment,
    /// A channel from or to another task broke. That task's own fault, if it has one, is the cause.
    Peer,
    /// Whoever read standard output has gone, as `head` does.
    OutputClosed,
    /// The task was told to stop.
    Canceled,
    /// A bug of ours. No input may lead here.
    Internal,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), advice: None }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Input, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Environment, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Internal, format!("internal error: {message}")).advise("this is a bug in Fuseline")
    }

    pub fn division_by_zero() -> Self {
        Self::input("division by zero").advise("divide by NULLIF(divisor, 0) to get NULL instead")
    }

    /// A DATE or a timestamp that its type cannot store.
    pub fn timestamp_out_of_range(kind: &TypeKind) -> Self {
        let fault = Self::input(format!("a time is out of the range of {kind}"));
        match kind.ticks_per_second() {
            Some(NANOS_PER_SECOND) => {
                fault.advise("precisions 7 to 9 hold the years 1678 to 2261; cast to a precision of 6 or less")
            }
            _ => fault,
        }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// Says where it happened: `place: message`.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.advice.iter().try_for_each(|advice| write!(f, "; {advice}"))
    }
}

impl std::error::Error for Fault {}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::internal(error)
    }
}

/// Why an expression cannot be built. The binder adds the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeError {
    pub message: String,
    pub advice: Option<String>,
}

impl From<Fault> for TypeError {
    fn from(fault: Fault) -> Self {
        Self { message: fault.message, advice: fault.advice }
    }
}

impl TypeError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), advice: None }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
}
