//! Flattens expressions into a list of operations on variables, each defined once.
//!
//! A Calc's output is the next one's input by name and not by substitution, so the list grows with
//! the sum of the expressions and each call is made once. What AND, OR, CASE and COALESCE shield
//! gets a guard: a variable that is TRUE in the rows that reach it.

use std::collections::HashMap;

use fuseline_expr::{Expr, ExprKind, Layout, Result, Type, TypeKind};
use fuseline_plan::Calc;

use crate::codegen::compiles;
use crate::kernels::shielded;
use crate::note::Note;
use crate::truth;
use crate::update::{Accumulator, Update};

/// The most nodes in one compiled expression. Compile time grows faster than a loop's size.
pub(crate) const MAX_EXPRESSION_NODES: usize = 500;

/// The most nodes compiled for one run of Calcs or one aggregate.
pub(crate) const MAX_PROGRAM_NODES: usize = 2_000;

/// A column, in memory or only in a loop's registers. The input's columns come first.
pub(crate) type Variable = usize;

/// The columns in these expressions are variables. An atom is a variable or a literal.
pub(crate) enum Op {
    /// One node, whose operands are atoms. It fails only in rows where `guard` is TRUE.
    Compute { target: Variable, expr: Expr, guard: Option<Expr> },
    /// Any expression, on vector kernels.
    Kernel { target: Variable, expr: Expr },
    /// Later operations see only the rows where this atom is TRUE.
    Filter(Expr),
    /// Takes in the atom `value` where the atom `filter` is TRUE.
    Update { accumulator: Accumulator, value: Expr, filter: Expr },
}

impl Op {
    pub fn target(&self) -> Option<Variable> {
        match self {
            Self::Compute { target, .. } | Self::Kernel { target, .. } => Some(*target),
            Self::Filter(_) | Self::Update { .. } => None,
        }
    }

    pub fn reads(&self) -> Vec<Variable> {
        let (first, second) = match self {
            Self::Compute { expr, guard, .. } => (expr, guard.as_ref()),
            Self::Kernel { expr, .. } | Self::Filter(expr) => (expr, None),
            Self::Update { value, filter, .. } => (value, Some(filter)),
        };
        let mut variables = Vec::new();
        for expr in [first].into_iter().chain(second) {
            expr.walk(&mut |node| variables.extend(node.as_column()));
        }
        variables
    }

    /// Whether it must run even if nothing reads its result.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Compute { expr, .. } | Self::Kernel { expr, .. } => expr.can_fail(),
            Self::Filter(_) | Self::Update { .. } => true,
        }
    }
}

pub(crate) struct Lowered {
    /// By variable.
    pub types: Vec<Type>,
    /// In the order of evaluation, each with the number of the operator that it comes from.
    pub ops: Vec<(Op, usize)>,
    pub outputs: Vec<Variable>,
    /// By operator.
    pub notes: Vec<Note>,
}

impl Lowered {
    pub fn calcs(input: &[Type], calcs: &[&Calc]) -> Self {
        let mut lowering = Lowering::new(input);
        calcs.iter().for_each(|calc| lowering.calc(calc));
        lowering.finish()
    }

    pub fn updates(input: &[Type], updates: &[Update], stride: usize) -> Result<Self> {
        let mut lowering = Lowering::new(input);
        lowering.note.compiled = !updates.is_empty();
        updates.iter().try_for_each(|update| lowering.update(update, stride))?;
        lowering.end_operator(Vec::new());
        Ok(lowering.finish())
    }
}

struct Lowering {
    types: Vec<Type>,
    ops: Vec<(Op, usize)>,
    notes: Vec<Note>,
    /// About the operator in hand.
    note: Note,
    /// The variable of each column that the operator in hand reads.
    columns: Vec<Variable>,
    /// What is already computed, with its guard.
    known: HashMap<(Expr, Option<Expr>), Variable>,
    nodes_left: usize,
}

impl Lowering {
    fn new(input: &[Type]) -> Self {
        Self {
            types: input.to_vec(),
            ops: Vec::new(),
            notes: Vec::new(),
            note: Note::default(),
            columns: (0..input.len()).collect(),
            known: HashMap::new(),
            nodes_left: MAX_PROGRAM_NODES,
        }
    }

    fn finish(self) -> Lowered {
        Lowered { types: self.types, ops: self.ops, outputs: self.columns, notes: self.notes }
    }

    fn end_operator(&mut self, outputs: Vec<Variable>) {
        self.columns = outputs;
        self.notes.push(std::mem::take(&mut self.note));
    }

    fn push(&mut self, op: Op) {
        self.ops.push((op, self.notes.len()));
    }

    fn calc(&mut self, calc: &Calc) {
        if let Some(filter) = &calc.filter {
            let keep = self.root(filter, None);
            self.push(Op::Filter(keep));
            self.note.compiled = true;
        }
        let outputs = calc.projection.iter().map(|expr| self.output(expr)).collect();
        self.end_operator(outputs);
    }

    fn output(&mut self, expr: &Expr) -> Variable {
        let atom = self.root(expr, None);
        atom.as_column().unwrap_or_else(|| {
            self.note.compiled = true;
            self.define(atom, None, |target, expr, guard| Op::Compute { target, expr, guard })
        })
    }

    fn update(&mut self, update: &Update, stride: usize) -> Result<()> {
        let accumulator = Accumulator::new(update, stride)?;
        let mut filter = update.filter.as_ref().map(|filter| self.root(filter, None));
        let guard = filter.clone().map(|filter| self.or_else(filter, false));
        let mut value = update.argument.as_ref().map_or_else(|| truth(true), |expr| self.root(expr, guard.as_ref()));
        if !is_fixed_width(&value.ty) {
            // Only a count takes such an argument, and it needs no more than the NULLs.
            let is_null = self.kernel(condition(ExprKind::IsNull(Box::new(value))), None);
            filter = Some(self.without(guard.as_ref(), is_null));
            value = truth(true);
        }
        self.push(Op::Update { accumulator, value, filter: filter.unwrap_or_else(|| truth(true)) });
        Ok(())
    }

    /// The atom for one of an operator's expressions.
    fn root(&mut self, expr: &Expr, guard: Option<&Expr>) -> Expr {
        let mut expr = expr.clone();
        expr.replace_columns(&mut |column, ty| Expr::column(self.columns[column], ty.clone()));
        if expr.as_column().is_some() {
            return expr;
        }
        let mut nodes = 0;
        expr.walk(&mut |part| nodes += 1 + part.applied().map_or(0, |function| function.terms()));
        if nodes > MAX_EXPRESSION_NODES.min(self.nodes_left) {
            self.note.too_large(nodes);
            return self.kernel(expr, guard);
        }
        self.nodes_left -= nodes;
        self.atom(expr, guard)
    }

    fn atom(&mut self, mut expr: Expr, guard: Option<&Expr>) -> Expr {
        if expr.as_column().is_some() || (expr.as_literal().is_some() && compiles(&expr)) {
            return expr;
        }
        if let ExprKind::Apply { function, arguments } = &mut expr.kind {
            // Constants stay, since kernels prepare for them.
            let computed = arguments.iter_mut().filter(|argument| argument.as_literal().is_none());
            computed.for_each(|argument| self.make_atom(argument, guard));
            return self.atom(function.body_over(arguments), guard);
        }
        if !compiles(&expr) {
            self.note.leaves_to_kernel(&expr);
            self.compile_harmless_parts(&mut expr);
            return self.kernel(expr, guard);
        }
        self.note.compiled = true;
        match &mut expr.kind {
            ExprKind::And(terms) => self.in_turn(terms, guard, |this, term| {
                let passes = this.or_else(term, true);
                this.not(passes)
            }),
            ExprKind::Or(terms) => self.in_turn(terms, guard, |this, term| this.or_else(term, false)),
            ExprKind::Coalesce(values) => self.in_turn(values, guard, |this, value| {
                let is_null = this.compute(condition(ExprKind::IsNull(Box::new(value))), None);
                this.not(is_null)
            }),
            ExprKind::Case { branches, otherwise } => self.case(branches, otherwise, guard),
            _ => expr.operands_mut().into_iter().for_each(|operand| self.make_atom(operand, guard)),
        }
        self.compute(expr, guard)
    }

    fn make_atom(&mut self, expr: &mut Expr, guard: Option<&Expr>) {
        *expr = self.atom(std::mem::replace(expr, truth(true)), guard);
    }

    /// Lowers operands of which each is shielded from the rows that an earlier one `settles`.
    fn in_turn(&mut self, operands: &mut [Expr], guard: Option<&Expr>, settles: fn(&mut Self, Expr) -> Expr) {
        let mut open = guard.cloned();
        for operand in operands {
            self.make_atom(operand, open.as_ref());
            let settled = settles(self, operand.clone());
            open = Some(self.without(open.as_ref(), settled));
        }
    }

    fn case(&mut self, branches: &mut [(Expr, Expr)], otherwise: &mut Expr, guard: Option<&Expr>) {
        let mut open = guard.cloned();
        for (when, then) in branches {
            self.make_atom(when, open.as_ref());
            let holds = self.or_else(when.clone(), false);
            let taken = self.within(open.as_ref(), holds.clone());
            self.make_atom(then, Some(&taken));
            open = Some(self.without(open.as_ref(), holds));
        }
        self.make_atom(otherwise, open.as_ref());
    }

    /// Compiles the parts of a kernel's expression that need no guard. Constants stay, since
    /// kernels prepare for them.
    fn compile_harmless_parts(&mut self, expr: &mut Expr) {
        for operand in expr.operands_mut() {
            let (mut all_compile, mut varies) = (true, false);
            operand.walk(&mut |node| {
                all_compile &= compiles(node);
                varies |= node.as_column().is_some();
            });
            if all_compile && varies && !operand.can_fail() {
                self.make_atom(operand, None);
            } else {
                self.compile_harmless_parts(operand);
            }
        }
    }

    fn or_else(&mut self, atom: Expr, if_null: bool) -> Expr {
        self.compute(condition(ExprKind::Coalesce(vec![atom, truth(if_null)])), None)
    }

    fn not(&mut self, atom: Expr) -> Expr {
        self.compute(condition(ExprKind::Not(Box::new(atom))), None)
    }

    /// The rows of `guard` in which `atom` holds.
    fn within(&mut self, guard: Option<&Expr>, atom: Expr) -> Expr {
        match guard {
            Some(guard) => self.compute(condition(ExprKind::And(vec![guard.clone(), atom])), None),
            None => atom,
        }
    }

    /// The rows of `guard` in which `atom` does not hold.
    fn without(&mut self, guard: Option<&Expr>, atom: Expr) -> Expr {
        let rest = self.not(atom);
        self.within(guard, rest)
    }

    fn compute(&mut self, expr: Expr, guard: Option<&Expr>) -> Expr {
        let (ty, guard) = (expr.ty.clone(), guard.filter(|_| expr.can_fail()));
        Expr::column(self.define(expr, guard, |target, expr, guard| Op::Compute { target, expr, guard }), ty)
    }

    /// A guarded result is NULL in the other rows whatever its type says, but nothing looks there.
    fn kernel(&mut self, expr: Expr, guard: Option<&Expr>) -> Expr {
        let (ty, guard) = (expr.ty.clone(), guard.filter(|_| needs_shield(&expr)));
        let op = |target, expr, guard| match guard {
            Some(guard) => Op::Kernel { target, expr: shielded(guard, expr) },
            None => Op::Kernel { target, expr },
        };
        Expr::column(self.define(expr, guard, op), ty)
    }

    fn define(&mut self, expr: Expr, guard: Option<&Expr>, op: fn(Variable, Expr, Option<Expr>) -> Op) -> Variable {
        let key = (expr, guard.cloned());
        if let Some(variable) = self.known.get(&key) {
            return *variable;
        }
        let target = self.types.len();
        self.types.push(key.0.ty.clone());
        if key.0.is_deterministic() {
            self.known.insert(key.clone(), target);
        }
        self.push(op(target, key.0, key.1));
        target
    }
}

pub(crate) fn is_fixed_width(ty: &Type) -> bool {
    !matches!(ty.layout(), Layout::Text | Layout::Bytes | Layout::List | Layout::Struct)
}

fn condition(kind: ExprKind) -> Expr {
    Expr { kind, ty: TypeKind::Boolean.not_null() }
}

/// Whether a kernel's expression can fail, or costs more than picking out its rows would.
fn needs_shield(expr: &Expr) -> bool {
    let mut costly = false;
    expr.walk(&mut |node| {
        costly |= node.applied().is_some();
        costly |= matches!(node.kind, ExprKind::Call { .. } | ExprKind::Cast { .. } | ExprKind::Arithmetic(..));
    });
    costly || expr.can_fail()
}
