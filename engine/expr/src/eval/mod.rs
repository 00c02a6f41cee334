//! Evaluates expressions a batch at a time. This is the meaning that compiled code must match.
//!
//! Two rules hold throughout. A row that AND, OR, CASE or COALESCE has ruled out raises no error,
//! and neither does whatever lies beneath a NULL. A constant is computed once, on one row, and is
//! spread over the batch only where an array is needed.

mod arithmetic;
pub(crate) mod cast;
mod cast_text;
mod choice;
mod compare;
mod in_list;
mod loops;
mod time;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt32Array, new_empty_array};
use arrow::compute::{is_null, not, take};
use arrow::datatypes::DataType;

use crate::functions::{self, Kernel, Operand};
use crate::{Chunk, Context, Expr, ExprKind, Fault, Layout, Result, Value};

pub struct Evaluator {
    root: Node,
}

impl Evaluator {
    pub fn new(expr: &Expr, context: &Context) -> Result<Self> {
        Ok(Self { root: Node::new(expr, context)? })
    }

    /// Gives one value for each row of the chunk.
    pub fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        if chunk.rows == 0 {
            return Ok(new_empty_array(&self.root.data_type));
        }
        loops::spread(self.root.evaluate(Rows { chunk, picked: None })?, chunk.rows)
    }
}

/// The rows that an expression is evaluated on; never none.
#[derive(Clone, Copy)]
struct Rows<'a> {
    chunk: &'a Chunk,
    /// Absent for the whole chunk.
    picked: Option<&'a UInt32Array>,
}

impl Rows<'_> {
    fn count(self) -> usize {
        self.picked.map_or(self.chunk.rows, UInt32Array::len)
    }

    fn column(self, index: usize) -> Result<ArrayRef> {
        let column = self.chunk.columns.get(index).ok_or_else(|| Fault::internal(format!("no column {index}")))?;
        self.pick(column)
    }

    fn watermarks(self) -> Result<ArrayRef> {
        let met = |row: usize| Some(self.chunk.watermarks.as_ref()?[row]).filter(|met| *met != i64::MIN);
        self.pick(&(Arc::new((0..self.chunk.rows).map(met).collect::<Int64Array>()) as ArrayRef))
    }

    fn pick(self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self.picked {
            Some(picked) => take(column, picked, None)?,
            None => column.clone(),
        })
    }
}

struct Node {
    step: Step,
    operands: Vec<Node>,
    data_type: DataType,
    /// It can fail or is costly, so it must see only the rows that need it.
    guarded: bool,
}

enum Step {
    Column(usize),
    Constant(ArrayRef),
    /// The one that each row met.
    Watermark,
    /// Needs all its operands on all rows.
    Kernel {
        kernel: Box<dyn Kernel>,
        volatile: bool,
    },
    /// OR, which TRUE decides, or AND.
    Junction {
        decisive: bool,
    },
    Case,
    Coalesce,
}

impl Node {
    fn new(expr: &Expr, context: &Context) -> Result<Self> {
        let (step, inputs) = match functions::fused(expr) {
            Some((kernel, inputs)) => (Step::Kernel { kernel, volatile: false }, inputs),
            None => (Step::new(expr, context)?, expr.operands()),
        };
        let mut operands = Vec::new();
        for operand in inputs {
            operands.push(Self::new(operand, context)?);
        }
        let guarded = expr.can_fail_itself() || is_costly(expr) || operands.iter().any(|operand| operand.guarded);
        Ok(Self { step, operands, data_type: expr.ty.arrow(), guarded })
    }

    fn evaluate(&mut self, rows: Rows) -> Result<Operand> {
        let array = match &mut self.step {
            Step::Constant(array) => return Ok(Operand { array: array.clone(), constant: true }),
            Step::Kernel { kernel, volatile } => {
                let mut operands = Vec::with_capacity(self.operands.len());
                for operand in &mut self.operands {
                    operands.push(operand.evaluate(rows)?);
                }
                let constant = !*volatile && operands.iter().all(|operand| operand.constant);
                return Ok(Operand {
                    array: kernel.call(&operands, if constant { 1 } else { rows.count() })?,
                    constant,
                });
            }
            Step::Column(index) => rows.column(*index),
            Step::Watermark => rows.watermarks(),
            Step::Junction { decisive } => choice::junction(&mut self.operands, *decisive, rows),
            Step::Case => choice::case(&mut self.operands, &self.data_type, rows),
            Step::Coalesce => choice::coalesce(&mut self.operands, &self.data_type, rows),
        };
        Ok(Operand { array: array?, constant: false })
    }
}

fn is_costly(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call { .. } | ExprKind::Apply { .. } => true,
        ExprKind::Cast { input, .. } => expr.ty.layout() == Layout::Text || input.ty.layout() == Layout::Text,
        _ => false,
    }
}

impl Step {
    fn new(expr: &Expr, context: &Context) -> Result<Self> {
        let kind = expr.ty.kind.clone();
        let kernel = match &expr.kind {
            ExprKind::Column(index) => return Ok(Self::Column(*index)),
            ExprKind::Literal(value) => {
                return Ok(Self::Constant(Value::to_array(std::slice::from_ref(value), &expr.ty)));
            }
            ExprKind::And(_) => return Ok(Self::Junction { decisive: false }),
            ExprKind::Or(_) => return Ok(Self::Junction { decisive: true }),
            ExprKind::Case { .. } => return Ok(Self::Case),
            ExprKind::Coalesce(_) => return Ok(Self::Coalesce),
            ExprKind::Cast { input, lenient } => {
                let (from, cast) = (input.ty.clone(), cast::Cast { lenient: *lenient, zone: context.zone.clone() });
                unary(move |array| cast.apply(array, &from, &kind))
            }
            &ExprKind::Arithmetic(op, ref left, ref right) => {
                let kinds = [left.ty.kind.clone(), right.ty.kind.clone(), kind];
                binary(move |left, right, rows| arithmetic::apply(op, left, right, &kinds, rows))
            }
            &ExprKind::Compare(op, ref left, ref right) => {
                let types = [left.ty.clone(), right.ty.clone()];
                binary(move |left, right, rows| compare::apply(op, left, right, &types, rows))
            }
            ExprKind::Negate(_) => unary(move |array| arithmetic::negate(array, kind.layout())),
            ExprKind::Not(_) => unary(|array| Ok(Arc::new(not(array.as_boolean())?))),
            ExprKind::IsNull(_) => unary(|array| Ok(Arc::new(is_null(array)?))),
            ExprKind::InList(input, values) => {
                let set = in_list::Set::new(values, input.ty.layout());
                unary(move |array| set.test(array))
            }
            &ExprKind::Field(_, position) => unary(move |array| loops::field(array.as_struct(), position)),
            &ExprKind::Extract(field, ref input) => {
                let from = input.ty.kind.clone();
                unary(move |array| Ok(time::extract(field, array, &from)))
            }
            &ExprKind::WindowStart { size, offset, .. } => {
                unary(move |array| Ok(time::window_start(array, size, offset)))
            }
            ExprKind::Apply { function, .. } => functions::evaluating(&function.body, context)?,
            ExprKind::Call { .. } if expr.is_current_watermark() => return Ok(Self::Watermark),
            ExprKind::Call { function, arguments } => functions::kernel(function, arguments, &expr.ty, context)?,
        };
        Ok(Self::Kernel { kernel, volatile: expr.is_volatile_itself() })
    }
}

fn unary(apply: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + 'static) -> Box<dyn Kernel> {
    Box::new(move |operands: &[Operand], _| apply(&operands[0].array))
}

fn binary(apply: impl Fn(&Operand, &Operand, usize) -> Result<ArrayRef> + Send + 'static) -> Box<dyn Kernel> {
    Box::new(move |operands: &[Operand], rows| apply(&operands[0], &operands[1], rows))
}
