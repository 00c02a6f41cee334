//! Computes what a call reads, for the rows that count in it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::Int32Type;
use fuseline_expr::{Chunk, Expr, Fault, Result, Type, TypeKind};
use fuseline_jit::{Options, Pipeline};
use fuseline_plan::Calc;

pub struct Arguments {
    pipeline: Pipeline,
    /// A row is skipped if any of so many values, from the first, is NULL.
    required: usize,
}

impl Arguments {
    pub fn new(input: &[Type], mut calc: Calc, required: usize, options: &Options) -> Result<Self> {
        let group = Expr::column(input.len(), TypeKind::Int.not_null());
        let input = [input, std::slice::from_ref(&group.ty)].concat();
        calc.projection.push(group);
        Ok(Self { pipeline: Pipeline::new(&input, &[&calc], options)?, required })
    }

    /// Each row's group goes through the filter as one more column.
    pub fn tag(chunk: &Chunk, groups: &[u32]) -> Chunk {
        let groups = Arc::new(Int32Array::from_iter_values(groups.iter().map(|group| *group as i32)));
        chunk.with_columns(chunk.columns.iter().cloned().chain([groups as ArrayRef]).collect())
    }

    /// The values and the groups of the rows that count.
    pub fn run(&mut self, tagged: &Chunk) -> Result<(Chunk, ScalarBuffer<u32>)> {
        let mut passed = self.pipeline.run(tagged.clone())?;
        let required = passed.columns[..self.required].iter().filter(|column| column.null_count() > 0);
        if let Some(nulls) = required.fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls())) {
            passed = passed.filter(&BooleanArray::new(nulls.into_inner(), None))?;
        }
        let groups = passed.columns.pop().ok_or_else(|| Fault::internal("a filter lost the groups"))?;
        Ok((passed, groups.as_primitive::<Int32Type>().values().inner().clone().into()))
    }
}
