//! Runs the actions of a `process` for many keys at once.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::interleave;
use fuseline_expr::{Chunk, Context, Evaluator, Expr, Result};
use fuseline_plan::Action;

pub struct Program(Vec<Step>);

enum Step {
    Set(usize, Evaluator),
    Emit(Vec<Evaluator>),
    Timer(Option<i64>),
    When(Evaluator, Program),
}

/// What a program does beside changing the state.
#[derive(Default)]
pub struct Effects {
    /// Rows, with the places of those that they were emitted for.
    pub emitted: Vec<(Chunk, Vec<u32>)>,
    /// The delay that the key at a place has asked for, or `None` to cancel. A later one wins.
    pub timers: Vec<(u32, Option<i64>)>,
}

impl Program {
    pub fn new(actions: &[Action], context: &Context) -> Result<Self> {
        let evaluator = |expr: &Expr| Evaluator::new(expr, context);
        let step = |action: &Action| {
            Ok(match action {
                Action::Set(variable, value) => Step::Set(*variable, evaluator(value)?),
                Action::Emit(values) => Step::Emit(values.iter().map(evaluator).collect::<Result<_>>()?),
                Action::Timer(delay) => Step::Timer(*delay),
                Action::When(condition, actions) => Step::When(evaluator(condition)?, Self::new(actions, context)?),
            })
        };
        actions.iter().map(step).collect::<Result<_>>().map(Self)
    }

    /// `frame` has a row for each of the `places`. Its first columns are the state, which is changed in place.
    pub fn run(&mut self, frame: &mut Chunk, places: &[u32], effects: &mut Effects) -> Result<()> {
        for step in &mut self.0 {
            match step {
                Step::Set(variable, value) => frame.columns[*variable] = value.evaluate(frame)?,
                Step::Emit(values) => {
                    let columns = values.iter_mut().map(|value| value.evaluate(frame)).collect::<Result<_>>()?;
                    effects.emitted.push((Chunk::new(columns, frame.rows), places.to_vec()));
                }
                Step::Timer(delay) => effects.timers.extend(places.iter().map(|place| (*place, *delay))),
                Step::When(condition, program) => {
                    let holds = condition.evaluate(frame)?;
                    let rows =
                        holds.as_boolean().values().set_indices_u32().filter(|row| holds.is_valid(*row as usize));
                    program.run_on(frame, &rows.collect::<Vec<_>>(), places, effects)?;
                }
            }
        }
        Ok(())
    }

    fn run_on(&mut self, frame: &mut Chunk, rows: &[u32], places: &[u32], effects: &mut Effects) -> Result<()> {
        if rows.len() == frame.rows {
            return self.run(frame, places, effects);
        } else if rows.is_empty() {
            return Ok(());
        }
        let before = frame.take(&UInt32Array::from(rows.to_vec()))?;
        let mut after = before.clone();
        self.run(&mut after, &rows.iter().map(|row| places[*row as usize]).collect::<Vec<_>>(), effects)?;
        let mut origins: Vec<(usize, usize)> = (0..frame.rows).map(|row| (0, row)).collect();
        rows.iter().enumerate().for_each(|(at, row)| origins[*row as usize] = (1, at));
        for ((column, old), new) in frame.columns.iter_mut().zip(&before.columns).zip(&after.columns) {
            if !ArrayRef::ptr_eq(old, new) {
                *column = interleave(&[column.as_ref(), new.as_ref()], &origins)?;
            }
        }
        Ok(())
    }
}
