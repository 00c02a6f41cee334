//! The update of all accumulators of an aggregate, in one loop.

use fuseline_expr::{Chunk, Fault, Result, Type};
use fuseline_plan::Compilation;

use crate::kernels::UpdateKernels;
use crate::lower::Lowered;
use crate::machine::Groups;
use crate::note::not_compiled;
use crate::program::Program;
use crate::{Options, SWITCHED_OFF, Update};

/// The most updates in a compiled loop.
const MAX_UPDATES: usize = 500;

/// Applies [`Update`]s to groups of `stride` words each.
pub struct Accumulate {
    stride: usize,
    program: Option<Program>,
    kernels: Vec<UpdateKernels>,
}

impl Accumulate {
    /// Cheap: a loop is compiled when the first rows reach it.
    pub fn new(input: &[Type], updates: &[Update], stride: usize, options: &Options) -> Result<Self> {
        let context = &options.context;
        let kernels = updates.iter().map(|update| UpdateKernels::new(update, stride, context));
        let program = match obstacle(updates, options) {
            Some(_) => None,
            None => Some(Program::new(Lowered::updates(input, updates, stride)?, context)?),
        };
        Ok(Self { stride, program, kernels: kernels.collect::<Result<_>>()? })
    }

    /// Takes each row into the group that `groups` gives it. After a fault, `words` are undefined.
    pub fn run(&mut self, chunk: &Chunk, groups: &[u32], words: &mut [u64]) -> Result<()> {
        let mut groups = Groups::new(chunk.rows, groups, self.stride, words)?;
        let Some(program) = &mut self.program else {
            return self.kernels.iter_mut().try_for_each(|update| update.run(chunk, &mut groups));
        };
        if program.run(chunk, Some(groups))?.is_some() {
            return Ok(());
        }
        self.kernels.iter_mut().try_for_each(|update| update.evaluate(chunk).map(drop))?;
        // Only a call such as RAND can fail once and not again, and the words may have changed.
        Err(Fault::input("an aggregate's argument or filter failed on a row, but not when it was computed again")
            .advise("set 'pipeline.jit' to 'false' to see the cause"))
    }

    /// How the updates would run.
    pub fn describe(
        input: &[Type],
        updates: &[Update],
        stride: usize,
        options: &Options,
        with_ir: bool,
    ) -> Compilation {
        if let Some(reason) = obstacle(updates, options) {
            return not_compiled(reason);
        }
        match Lowered::updates(input, updates, stride) {
            Ok(lowered) => Program::describe(lowered, "it has no accumulators to update", with_ir).remove(0),
            Err(fault) => not_compiled(fault.message),
        }
    }
}

/// Why nothing is compiled, if so.
fn obstacle(updates: &[Update], options: &Options) -> Option<String> {
    if options.jit {
        (updates.len() > MAX_UPDATES).then(|| format!("it has over {MAX_UPDATES} accumulators"))
    } else {
        Some(SWITCHED_OFF.into())
    }
}
