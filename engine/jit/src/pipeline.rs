//! A run of consecutive Calcs, fused.

use fuseline_expr::{Chunk, Field, Result, Type};
use fuseline_plan::{Calc, Compilation};

use crate::kernels::CalcKernels;
use crate::lower::Lowered;
use crate::note::not_compiled;
use crate::program::Program;
use crate::{Options, SWITCHED_OFF};

/// Gives the rows, and the faults, that its Calcs would give one after the other.
pub struct Pipeline {
    pub(crate) program: Option<Program>,
    kernels: Vec<CalcKernels>,
}

impl Pipeline {
    /// Cheap: a loop is compiled when the first rows reach it.
    pub fn new(input: &[Type], calcs: &[&Calc], options: &Options) -> Result<Self> {
        let context = &options.context;
        let kernels = calcs.iter().map(|calc| CalcKernels::new(calc, context)).collect::<Result<_>>()?;
        let program = options.jit.then(|| Program::new(Lowered::calcs(input, calcs), context)).transpose()?;
        Ok(Self { program, kernels })
    }

    /// Makes a fault quote the expression that raised it, given each Calc with the columns that it reads.
    pub fn quoting<'a>(mut self, calcs: impl Iterator<Item = (&'a Calc, &'a [Field])>) -> Self {
        self.kernels.iter_mut().zip(calcs).for_each(|(kernels, (calc, input))| kernels.quote(calc, input));
        self
    }

    /// The rows that are left keep their kinds and watermarks.
    pub fn run(&mut self, chunk: Chunk) -> Result<Chunk> {
        if let Some(program) = &mut self.program
            && let Some(result) = program.run(&chunk, None)?
        {
            return Ok(result);
        }
        self.kernels.iter_mut().try_fold(chunk, |chunk, calc| calc.run(chunk))
    }

    /// How each Calc would run.
    pub fn describe(input: &[Type], calcs: &[&Calc], options: &Options, with_ir: bool) -> Vec<Compilation> {
        if !options.jit {
            return vec![not_compiled(SWITCHED_OFF); calcs.len()];
        }
        Program::describe(Lowered::calcs(input, calcs), "it only picks columns", with_ir)
    }
}
