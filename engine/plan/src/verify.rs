//! Checks a job graph that has come from outside, so that the coordinators can rely on its shape.
//!
//! The rules:
//! - Parallelisms, the batch size and the number of subtasks are within their limits.
//! - A chain has a head; each other operator follows its parent; and only a head can be a source.
//! - A source has no inputs, and any other head has some, all from earlier chains and, on each side,
//!   of one layout. Only a join has a right side.
//! - A forward edge joins equal parallelisms.
//! - The columns that a source names are in its table.
//!
//! What is wrong beyond that, such as an ill-typed expression, fails the task that meets it.

use fuseline_expr::Field;

use crate::{JobGraph, Operation, Partitioning, Side, Source, Vertex};

pub const MAX_PARALLELISM: u32 = 32_768;
pub const MAX_BATCH_SIZE: u32 = 1 << 20;
const MAX_SUBTASKS: u64 = 1 << 20;

impl JobGraph {
    pub fn verify(&self) -> Result<(), String> {
        let settings = &self.settings;
        let subtasks: u64 = self.vertices.iter().map(|vertex| u64::from(vertex.parallelism)).sum();
        require((1..=MAX_SUBTASKS).contains(&subtasks), &format!("a job has from 1 to {MAX_SUBTASKS} subtasks"))?;
        require((1..=MAX_PARALLELISM).contains(&settings.max_parallelism), "the maximum parallelism is out of range")?;
        require((1..=MAX_BATCH_SIZE as usize).contains(&settings.batch_size), "the batch size is out of range")?;
        self.vertices.iter().enumerate().try_for_each(|(at, vertex)| {
            self.verify_vertex(at, vertex).map_err(|cause| format!("in chain {}, {cause}", at + 1))
        })
    }

    fn verify_vertex(&self, at: usize, vertex: &Vertex) -> Result<(), String> {
        require((1..=self.settings.max_parallelism).contains(&vertex.parallelism), "the parallelism is out of range")?;
        require(!vertex.operators.is_empty(), "there is no operator")?;
        for (position, operator) in vertex.operators.iter().enumerate() {
            require(
                operator.parent.map_or(position == 0, |parent| parent < position),
                "an operator does not follow its parent",
            )?;
            let is_source = matches!(operator.operation, Operation::Source(_) | Operation::Values(_));
            require(is_source == (position == 0 && vertex.inputs.is_empty()), "a source is missing or misplaced")?;
            if let Operation::Source(Source { table, read, .. }) = &operator.operation {
                let mut named = read.iter().chain(&table.partitioned_by).chain(&table.primary_key);
                require(
                    named.all(|column| *column < table.columns.len()),
                    "a source names a column that its table lacks",
                )?;
            }
        }
        let layouts = |columns: &[Field]| columns.iter().map(|column| column.ty.layout()).collect::<Vec<_>>();
        let mut first_of_side = [None, None];
        for edge in &vertex.inputs {
            let origin = self.vertices[..at].get(edge.from).ok_or("an input is not an earlier chain")?;
            let sender = origin.operators.get(edge.from_operator).ok_or("an input names no operator")?;
            let first = *first_of_side[edge.side as usize].get_or_insert(&sender.columns);
            require(layouts(&sender.columns) == layouts(first), "the inputs differ in their columns")?;
            let may_be_right =
                first_of_side[0].is_some() && matches!(vertex.operators[0].operation, Operation::Join(_));
            require(edge.side == Side::Left || may_be_right, "a right input is misplaced")?;
            let is_even = edge.partitioning != Partitioning::Forward || origin.parallelism == vertex.parallelism;
            require(is_even, "a forward edge joins unequal parallelisms")?;
        }
        Ok(())
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
