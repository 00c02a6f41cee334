//! Generates the Cranelift IR of a loop.
//!
//! The body is one block with no call and no branch. Every operation runs on every row, on whatever
//! lies under a NULL too, so none may trap. A filter stores each row and advances the output
//! position by its condition. A row that fails sets a flag, which is returned at the end.

mod cast;
mod decimal;
mod ir;
mod scalar;
mod time;
mod update;

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::DataType;
use cranelift::codegen::ir::types::{I8, I32, I64};
use cranelift::codegen::ir::{AbiParam, Block, Function, InstBuilder, Signature, UserFuncName};
use fuseline_expr::{Expr, Layout, Result, Type};

use self::ir::{Ir, Reg};
pub(crate) use self::scalar::compiles;
use self::scalar::{Scalar, register_type, stored_type};
use crate::lower::{Op, Variable};
use crate::schedule::Loop;
use crate::update::Accumulator;

/// What a loop is specialised to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// Whether any input has NULLs.
    pub nulls: bool,
    /// Whether updates must look at each row's kind.
    pub retractions: bool,
}

/// A buffer that a loop is given.
#[derive(PartialEq)]
pub(crate) enum Port {
    /// Reads a value, or a bit, for each row.
    Values(Variable, DataType),
    /// Reads a bit for each row.
    Validity(Variable),
    /// Writes a value, or a byte for a boolean, for each row that is kept, within room for all.
    Result(Variable, DataType),
    /// Writes a byte likewise. It comes just before its result.
    ResultValidity(Variable),
    /// Writes each kept row's number likewise, as a `u32`.
    Selection,
    /// Reads a byte for each row.
    Kinds,
    /// Reads a `u32` for each row.
    Groups,
    /// Changes the `stride` words of each row's group.
    Words { stride: usize },
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Values(variable, _) => write!(f, "input column {variable}"),
            Self::Validity(variable) => write!(f, "the NULLs of input column {variable}"),
            Self::Result(variable, _) => write!(f, "result column {variable}"),
            Self::ResultValidity(variable) => write!(f, "the NULLs of result column {variable}"),
            Self::Selection => f.write_str("the rows that are kept"),
            Self::Kinds => f.write_str("the row kinds"),
            Self::Groups => f.write_str("the group of each row"),
            Self::Words { stride } => write!(f, "the accumulators, {stride} words a group"),
        }
    }
}

pub(crate) struct Generated {
    pub function: Function,
    pub ports: Vec<Port>,
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (number, port) in self.ports.iter().enumerate() {
            writeln!(f, "; v0+{}: {port}", number * size_of::<usize>())?;
        }
        write!(f, "{}", self.function.display())
    }
}

pub(crate) fn generate(plan: &Loop, types: &[Type], variant: Variant) -> Result<Generated> {
    let mut signature = Signature::new(crate::machine::host()?.default_call_conv());
    signature.params = vec![AbiParam::new(I64); 2];
    signature.returns = vec![AbiParam::new(I64)];
    let mut function = Function::with_name_signature(UserFuncName::testcase("rows"), signature);
    let blocks = [(); 3].map(|()| {
        let block = function.dfg.make_block();
        function.layout.append_block(block);
        block
    });
    let ir = Ir::new(function, blocks[0]);
    let mut body = Body::open(&ir, blocks, variant);
    plan.inputs.iter().for_each(|input| body.load(*input, &types[*input]));
    plan.ops.iter().for_each(|op| body.op(op));
    plan.outputs.iter().for_each(|output| body.store(*output, &types[*output]));
    let ports = body.close();
    Ok(Generated { function: ir.finish(), ports })
}

/// The work on one row.
struct Body<'a> {
    ir: &'a Ir,
    /// Before the loop, the loop, and after it.
    blocks: [Block; 3],
    variant: Variant,
    /// The parameters: a table of the ports' addresses, and how many rows there are.
    table: Reg<'a>,
    rows: Reg<'a>,
    ports: Vec<Port>,
    variables: HashMap<Variable, Scalar<'a>>,
    row: Reg<'a>,
    /// How many earlier rows passed the filters.
    kept: Reg<'a>,
    /// Whether this row has passed the filters so far, if there are any.
    passes: Option<Reg<'a>>,
    failed: Reg<'a>,
    group: Option<update::Group<'a>>,
}

impl<'a> Body<'a> {
    fn open(ir: &'a Ir, blocks: [Block; 3], variant: Variant) -> Self {
        let [entry, body, _] = blocks;
        ir.enter(body);
        Self {
            ir,
            blocks,
            variant,
            table: ir.parameter(entry, I64),
            rows: ir.parameter(entry, I64),
            ports: Vec::new(),
            variables: HashMap::new(),
            row: ir.parameter(body, I64),
            kept: ir.parameter(body, I64),
            passes: None,
            failed: ir.parameter(body, I8),
            group: None,
        }
    }

    fn close(mut self) -> Vec<Port> {
        let (ir, [entry, body, exit]) = (self.ir, self.blocks);
        let row = self.row + 1;
        let mut kept = row;
        if let Some(passes) = self.passes {
            self.append(Port::Selection, self.row.resize(I32));
            kept = self.kept + passes.unsigned();
        }
        let arguments = |values: [Reg; 3]| values.map(|reg| reg.value.into());
        let again = row.below(self.rows).value;
        ir.emit(|at| at.ins().brif(again, body, &arguments([row, kept, self.failed]), exit, &[]));

        ir.enter(exit);
        let result = self.failed.choose(ir.int(I64, -1), kept).value;
        ir.emit(|at| at.ins().return_(&[result]));

        ir.enter(entry);
        let start = arguments([ir.int(I64, 0), ir.int(I64, 0), ir.truth(false)]);
        ir.emit(|at| at.ins().jump(body, &start));
        self.ports
    }

    /// Adds a port, and gives its address, which is loaded ahead of the loop.
    fn port(&mut self, port: Port) -> Reg<'a> {
        self.ir.enter(self.blocks[0]);
        let address = self.table.load(I64, (self.ports.len() * size_of::<usize>()) as i32);
        self.ir.enter(self.blocks[1]);
        self.ports.push(port);
        address
    }

    fn bit(&mut self, port: Port) -> Reg<'a> {
        let byte = (self.port(port) + (self.row >> 3)).load(I8, 0);
        ((byte.unsigned() >> (self.row & 7)) & 1).resize(I8)
    }

    fn load(&mut self, variable: Variable, ty: &Type) {
        let port = Port::Values(variable, ty.arrow());
        let value = if ty.layout() == Layout::Bool {
            self.bit(port)
        } else {
            let stored = stored_type(&ty.kind);
            let address = self.port(port) + self.row * i128::from(stored.bytes());
            address.load(stored, 0).resize(register_type(&ty.kind))
        };
        let valid = (self.variant.nulls && ty.nullable).then(|| self.bit(Port::Validity(variable)));
        self.variables.insert(variable, Scalar { value, valid });
    }

    fn store(&mut self, variable: Variable, ty: &Type) {
        let Scalar { value, valid } = self.variables[&variable];
        if let Some(valid) = valid {
            self.append(Port::ResultValidity(variable), valid);
        }
        self.append(Port::Result(variable, ty.arrow()), value.resize(stored_type(&ty.kind)));
    }

    fn append(&mut self, port: Port, item: Reg<'a>) {
        let position = if self.passes.is_some() { self.kept } else { self.row };
        (self.port(port) + position * i128::from(item.ty().bytes())).store(0, item);
    }

    fn atom(&self, atom: &Expr) -> Scalar<'a> {
        match atom.as_column() {
            Some(variable) => self.variables[&variable],
            None => scalar::compute(self.ir, atom, &[]).0,
        }
    }

    fn op(&mut self, op: &Op) {
        match op {
            Op::Compute { target, expr, guard } => {
                let operands: Vec<_> = expr.operands().into_iter().map(|operand| self.atom(operand)).collect();
                let (result, fails) = scalar::compute(self.ir, expr, &operands);
                if let Some(fails) = fails {
                    let reached = guard.iter().map(|guard| self.atom(guard).is_true()).chain(self.passes);
                    self.failed = self.failed | reached.fold(fails, |fails, reached| fails & reached);
                }
                self.variables.insert(*target, result);
            }
            Op::Filter(keep) => self.passes = scalar::both(self.passes, Some(self.atom(keep).is_true())),
            Op::Update { accumulator, value, filter } => self.update(*accumulator, value, filter),
            Op::Kernel { .. } => unreachable!("kernels are scheduled between loops"),
        }
    }

    fn update(&mut self, accumulator: Accumulator, value: &Expr, filter: &Expr) {
        let group = self.group.unwrap_or_else(|| self.find_group(accumulator.stride));
        self.group = Some(group);
        let value = self.atom(value);
        group.update(accumulator, value.value, self.atom(filter).is_true() & value.is_valid());
    }

    fn find_group(&mut self, stride: usize) -> update::Group<'a> {
        let id = (self.port(Port::Groups) + self.row * 4).load(I32, 0).unsigned();
        let words = self.port(Port::Words { stride }) + id * (stride as i128 * 8);
        let retracts = self.variant.retractions.then(|| (self.port(Port::Kinds) + self.row).load(I8, 0) & 1);
        update::Group { words, retracts }
    }
}
