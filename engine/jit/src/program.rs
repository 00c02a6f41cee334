//! Runs the steps of a schedule over a chunk: kernels, and loops that are compiled at first use.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use arrow::array::ArrayRef;
use fuseline_expr::{Chunk, Context, Evaluator, Expr, Fault, Result, Type};
use fuseline_plan::Compilation;

use crate::codegen::{self, Variant};
use crate::lower::{Lowered, Variable};
use crate::machine::{Groups, Machine};
use crate::schedule::{Loop, Step, schedule};

/// The variables that are in memory.
pub(crate) type Columns = HashMap<Variable, ArrayRef>;

pub(crate) struct Program {
    types: Vec<Type>,
    steps: Vec<Runner>,
    outputs: Vec<Variable>,
}

enum Runner {
    Kernel { target: Variable, inputs: Vec<Variable>, evaluator: Box<Evaluator> },
    Loop { plan: Loop, machines: HashMap<Variant, Machine> },
}

impl Program {
    pub fn new(lowered: Lowered, context: &Context) -> Result<Self> {
        let Lowered { types, ops, outputs, .. } = lowered;
        let runner = |step| match step {
            Step::Kernel { target, expr } => Runner::kernel(target, expr, context),
            Step::Loop(plan) => Ok(Runner::Loop { plan, machines: HashMap::new() }),
        };
        let steps = schedule(ops, types.len(), &outputs).into_iter().map(runner).collect::<Result<_>>()?;
        Ok(Self { types, steps, outputs })
    }

    /// `None` if some row failed. Steps run in another order than kernels alone would take, so
    /// only those can say which fault comes first.
    pub fn run(&mut self, chunk: &Chunk, mut groups: Option<Groups>) -> Result<Option<Chunk>> {
        let mut columns: Columns = chunk.columns.iter().cloned().enumerate().collect();
        let mut rows = chunk.with_columns(Vec::new());
        for step in &mut self.steps {
            match step {
                Runner::Kernel { target, inputs, evaluator } => {
                    let Ok(column) = evaluator.evaluate(&rows.with_columns(pick(&columns, inputs)?)) else {
                        return Ok(None);
                    };
                    columns.insert(*target, column);
                }
                Runner::Loop { plan, machines } => {
                    let variant = Variant {
                        nulls: pick(&columns, &plan.inputs)?.iter().any(|column| column.null_count() > 0),
                        retractions: groups.is_some() && rows.kinds.is_some(),
                    };
                    let machine = match machines.entry(variant) {
                        Entry::Occupied(entry) => entry.into_mut(),
                        Entry::Vacant(entry) => entry.insert(Machine::compile(plan, &self.types, variant)?),
                    };
                    let Some(outcome) = machine.run(&columns, &rows, groups.as_mut())? else { return Ok(None) };
                    rows.columns = pick(&columns, &plan.passing)?;
                    if let Some(selection) = outcome.selection {
                        rows = rows.take(&selection)?;
                    }
                    columns = outcome.columns;
                    columns.extend(plan.passing.iter().copied().zip(rows.columns.drain(..)));
                }
            }
        }
        Ok(Some(Chunk { columns: pick(&columns, &self.outputs)?, ..rows }))
    }

    /// One for each operator. `idle` is the note of an operator that computes nothing.
    pub fn describe(lowered: Lowered, idle: &str, with_ir: bool) -> Vec<Compilation> {
        let Lowered { types, ops, outputs, notes } = lowered;
        let mut compilations: Vec<_> = notes.iter().map(|note| note.compilation(idle)).collect();
        if with_ir {
            for step in schedule(ops, types.len(), &outputs) {
                let Step::Loop(plan) = step else { continue };
                let ir = codegen::generate(&plan, &types, Variant { nulls: true, retractions: false })
                    .map_or_else(|fault| fault.to_string(), |generated| generated.to_string());
                compilations[plan.operator].ir.get_or_insert_default().push_str(&ir);
            }
        }
        compilations
    }
}

impl Runner {
    fn kernel(target: Variable, mut expr: Expr, context: &Context) -> Result<Self> {
        let mut inputs = Vec::new();
        let mut positions = HashMap::new();
        expr.replace_columns(&mut |variable, ty| {
            let position = positions.entry(variable).or_insert_with(|| {
                inputs.push(variable);
                inputs.len() - 1
            });
            Expr::column(*position, ty.clone())
        });
        Ok(Self::Kernel { target, inputs, evaluator: Box::new(Evaluator::new(&expr, context)?) })
    }
}

pub(crate) fn column(columns: &Columns, variable: Variable) -> Result<&ArrayRef> {
    columns.get(&variable).ok_or_else(|| Fault::internal(format!("a chunk lacks column {variable}")))
}

fn pick(columns: &Columns, variables: &[Variable]) -> Result<Vec<ArrayRef>> {
    variables.iter().map(|variable| column(columns, *variable).cloned()).collect()
}
