//! The update of all accumulators of an aggregate.

use fuseline_expr::{Chunk, Result, Type};
use fuseline_plan::Compilation;

use crate::kernels::UpdateKernels;
use crate::{Options, SWITCHED_OFF, Update};

pub struct Accumulate {
    stride: usize,
    kernels: Vec<UpdateKernels>,
}

impl Accumulate {
    pub fn new(_input: &[Type], updates: &[Update], stride: usize, options: &Options) -> Result<Self> {
        let kernels = updates.iter().map(|update| UpdateKernels::new(update, stride, &options.context));
        Ok(Self { stride, kernels: kernels.collect::<Result<_>>()? })
    }

    pub fn run(&mut self, chunk: &Chunk, groups: &[u32], words: &mut [u64]) -> Result<()> {
        self.kernels.iter_mut().try_for_each(|update| update.run(chunk, groups, self.stride, words))
    }

    pub fn describe(_input: &[Type], _updates: &[Update], _stride: usize, _options: &Options, _ir: bool) -> Compilation {
        Compilation { note: SWITCHED_OFF.into(), ..Compilation::default() }
    }
}
