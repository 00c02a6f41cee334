//! Brings a new operator to where a checkpoint left it.

use fuseline_expr::{Chunk, Fault, Result};
use fuseline_operators::{Operator, Output};
use fuseline_plan::{JobOperator, Operation};
use fuseline_state::checkpoint::{Storage, read_state};

use super::Assignment;

/// `plan` is the first operator of the stage.
pub fn restore(mut operator: Box<dyn Operator>, plan: &JobOperator, task: &Assignment) -> Result<Box<dyn Operator>> {
    let Some(restore) = &task.restore else { return Ok(operator) };
    if task.had_finished(plan) && remembers_rows(&plan.operation) {
        return Ok(Box::new(Finished));
    }
    let states: Vec<_> = restore.states.iter().filter(|state| state.uid == plan.uid).cloned().collect();
    if !states.is_empty() {
        let (storage, max_parallelism) = (Storage::open(&restore.folder)?, task.graph.settings.max_parallelism);
        let tables = read_state(&storage, &states, task.id.subtask.index, max_parallelism, task.vertex().parallelism)?;
        operator.restore(&tables)?;
    }
    Ok(operator)
}

/// The others lose nothing when they finish, and so can serve an edited query's new rows.
fn remembers_rows(operation: &Operation) -> bool {
    use Operation::{Calc, Source, Unnest, Watermark, WindowAssign};
    !matches!(operation, Source(_) | Calc(_) | Unnest(_) | Watermark(_) | WindowAssign(_))
}

/// Stands for an operator that has emitted its last rows, and whose state is gone.
struct Finished;

impl Operator for Finished {
    fn process(&mut self, _: Chunk, _: &mut dyn Output) -> Result<()> {
        Err(Fault::input("it had finished when the checkpoint was taken, and cannot take more rows")
            .advise("restore the query as it was, or start it afresh"))
    }
}
