//! Repeats each row for every item of a collection.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::Int32Type;
use fuseline_expr::{Chunk, Evaluator, Result, TypeKind};
use fuseline_plan as plan;

use crate::{Environment, Operator, Output};

pub struct Unnest {
    plan: plan::Unnest,
    collection: Evaluator,
    batch_size: usize,
}

/// The rows of one chunk of output.
#[derive(Default)]
struct Piece {
    rows: Vec<u32>,
    items: Vec<u32>,
    /// From 1, or 0 for a row that has no items.
    positions: Vec<i32>,
}

impl Unnest {
    pub fn new(plan: &plan::Unnest, environment: &Environment) -> Result<Self> {
        let collection = Evaluator::new(&plan.collection, &environment.context)?;
        Ok(Self { plan: plan.clone(), collection, batch_size: environment.batch_size() })
    }

    fn emit(&self, kept: &Chunk, items: &ArrayRef, piece: Piece, output: &mut dyn Output) -> Result<()> {
        let present = || piece.positions.iter().map(|position| *position > 0).collect::<NullBuffer>();
        let nulls = piece.positions.contains(&0).then(present);
        let mut chunk = kept.take(&UInt32Array::from(piece.rows))?;
        let items = take(items, &UInt32Array::new(piece.items.into(), nulls.clone()), None)?;
        match items.as_struct_opt().filter(|_| self.plan.spread) {
            Some(rows) => {
                for field in rows.columns() {
                    let nulls = NullBuffer::union(rows.nulls(), field.nulls());
                    let own = rows.null_count() == 0;
                    chunk.columns.push(if own {
                        field.clone()
                    } else {
                        make_array(field.to_data().into_builder().nulls(nulls).build()?)
                    });
                }
            }
            None => chunk.columns.push(items),
        }
        if self.plan.ordinality {
            chunk.columns.push(Arc::new(Int32Array::new(piece.positions.into(), nulls)));
        }
        output.chunk(chunk)
    }
}

impl Operator for Unnest {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let collections = self.collection.evaluate(&chunk)?;
        let lists = collections.as_list::<i32>();
        let (items, repeats) = match self.plan.collection.ty.kind {
            TypeKind::Multiset(_) => {
                let pairs = lists.values().as_struct();
                (pairs.column(0), Some(pairs.column(1).as_primitive::<Int32Type>()))
            }
            _ => (lists.values(), None),
        };
        let kept = chunk.with_columns(self.plan.keep.iter().map(|column| chunk.columns[*column].clone()).collect());
        let mut piece = Piece::default();
        let mut push = |row: usize, item: i32, position: i32| {
            piece.rows.push(row as u32);
            piece.items.push(item as u32);
            piece.positions.push(position);
            if piece.rows.len() < self.batch_size {
                Ok(())
            } else {
                self.emit(&kept, items, std::mem::take(&mut piece), output)
            }
        };
        for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
            let mut position: i32 = 0;
            for item in if lists.is_valid(row) { bounds[0]..bounds[1] } else { 0..0 } {
                for _ in 0..repeats.map_or(1, |repeats| repeats.value(item as usize)) {
                    position = position.saturating_add(1);
                    push(row, item, position)?;
                }
            }
            if position == 0 && self.plan.outer {
                push(row, 0, 0)?;
            }
        }
        if piece.rows.is_empty() { Ok(()) } else { self.emit(&kept, items, piece, output) }
    }
}
