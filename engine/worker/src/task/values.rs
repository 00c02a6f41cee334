//! Constant rows, as a source with one split.

use std::time::Instant;

use fuseline_connectors::{Split, SplitState};
use fuseline_expr::{Chunk, Field, Result, Value};
use fuseline_operators::Output;

use crate::input::{Input, Progress};

pub struct Values<'a> {
    rows: &'a [Vec<Value>],
    columns: &'a [Field],
    batch_size: usize,
    next: usize,
}

impl<'a> Values<'a> {
    pub fn new(rows: &'a [Vec<Value>], columns: &'a [Field], saved: &[SplitState], batch_size: usize) -> Self {
        let next = saved.iter().find_map(|state| state.split.next_value()).unwrap_or(0);
        Self { rows, columns, batch_size, next }
    }
}

impl Input for Values<'_> {
    fn feed(&mut self, output: &mut dyn Output, _: Option<Instant>) -> Result<Progress> {
        let Some(rows) = self.rows.get(self.next..).and_then(|rest| rest.chunks(self.batch_size).next()) else {
            return Ok(Progress::Ended);
        };
        let column = |(at, field): (usize, &Field)| {
            Value::to_array(&rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>(), &field.ty)
        };
        self.next += rows.len();
        output.chunk(Chunk::new(self.columns.iter().enumerate().map(column).collect(), rows.len()))?;
        Ok(Progress::Fed)
    }

    fn is_dry(&self) -> bool {
        false
    }

    fn splits(&self) -> Vec<SplitState> {
        vec![Split::values(self.next).into()]
    }
}
