//! A run of consecutive Calcs.

use fuseline_expr::{Chunk, Result, Type};
use fuseline_plan::{Calc, Compilation};

use crate::kernels::CalcKernels;
use crate::{Options, SWITCHED_OFF};

pub struct Pipeline {
    kernels: Vec<CalcKernels>,
}

impl Pipeline {
    pub fn new(_input: &[Type], calcs: &[&Calc], options: &Options) -> Result<Self> {
        Ok(Self { kernels: calcs.iter().map(|calc| CalcKernels::new(calc, &options.context)).collect::<Result<_>>()? })
    }

    pub fn run(&mut self, chunk: Chunk) -> Result<Chunk> {
        self.kernels.iter_mut().try_fold(chunk, |chunk, calc| calc.run(chunk))
    }

    pub fn describe(_input: &[Type], calcs: &[&Calc], _options: &Options, _with_ir: bool) -> Vec<Compilation> {
        vec![Compilation { note: SWITCHED_OFF.into(), ..Compilation::default() }; calcs.len()]
    }
}
