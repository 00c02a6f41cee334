//! Where a node refers to columns. The other rewrites need to know no more about most operations.

use fuseline_expr::{AggregateCall, Expr, ExprKind};
use fuseline_plan::{JoinTime, NodeKind, Operation, Partitioning, WindowTime};

/// A node's references to its input's columns or, for a source, to its own. The columns of a join's
/// right input follow those of its left.
#[derive(Default)]
pub struct References<'a> {
    pub expressions: Vec<&'a mut Expr>,
    positions: Vec<&'a mut usize>,
    /// These count from the first column of a join's right input.
    right_positions: Vec<&'a mut usize>,
}

impl<'a> References<'a> {
    pub fn of(kind: &'a mut NodeKind) -> Self {
        let mut found = Self::default();
        match kind {
            NodeKind::Operation(operation) => found.add_operation(operation),
            NodeKind::Repartition(Partitioning::Hash(keys)) => found.expressions.extend(keys),
            NodeKind::Repartition(_) | NodeKind::Union => {}
        }
        found
    }

    /// Sets the flag of every column that is referred to.
    pub fn mark(self, flags: &mut [bool], left_width: usize) {
        self.right_positions.into_iter().for_each(|position| flags[left_width + *position] = true);
        self.positions.into_iter().for_each(|position| flags[*position] = true);
        self.expressions.into_iter().for_each(|expr| visit_columns(expr, |column| flags[column] = true));
    }

    /// Points every reference to column `i` at `new_positions[i]`.
    pub fn renumber(self, new_positions: &[usize], left_width: usize) {
        for position in self.right_positions {
            *position = new_positions[left_width + *position] - new_positions[left_width];
        }
        self.positions.into_iter().for_each(|position| *position = new_positions[*position]);
        for expr in self.expressions {
            expr.replace_columns(&mut |column, ty| Expr::column(new_positions[column], ty.clone()));
        }
    }

    fn add_operation(&mut self, operation: &'a mut Operation) {
        match operation {
            Operation::Source(source) => {
                self.expressions.extend(&mut source.filter);
                if let Some(time) = &mut source.event_time {
                    self.expressions.extend(time.computed.iter_mut().chain([&mut time.watermark.expr]));
                    self.positions.push(&mut time.watermark.column);
                }
            }
            Operation::Calc(calc) => self.expressions.extend(calc.filter.iter_mut().chain(&mut calc.projection)),
            Operation::Unnest(unnest) => {
                self.expressions.push(&mut unnest.collection);
                self.positions.extend(&mut unnest.keep);
            }
            Operation::Upsert(upsert) => self.positions.extend(&mut upsert.keys),
            Operation::Watermark(watermark) => {
                self.expressions.push(&mut watermark.expr);
                self.positions.push(&mut watermark.column);
            }
            Operation::WindowAssign(assign) => {
                self.add_time(&mut assign.time);
                self.positions.extend(&mut assign.keys);
            }
            Operation::Fold(keys) => self.positions.extend(keys),
            Operation::Aggregate(aggregate) => self.add_grouping(&mut aggregate.keys, &mut aggregate.calls),
            Operation::WindowAggregate(aggregate) => {
                self.add_time(&mut aggregate.time);
                self.add_grouping(&mut aggregate.keys, &mut aggregate.calls);
            }
            Operation::Process(process) => {
                self.expressions.extend(&mut process.keys);
                self.positions.extend(process.columns.iter_mut().chain(&mut process.time));
            }
            Operation::Ordered(ordered) => {
                self.positions
                    .extend(ordered.keys.iter_mut().chain(ordered.order.iter_mut().map(|key| &mut key.column)));
                self.positions.extend(ordered.window.as_mut().map(|window| &mut window.end));
                if let fuseline_plan::Work::Over(over) = &mut ordered.work {
                    self.expressions.extend(over.calls.iter_mut().flat_map(|call| call.expressions_mut()));
                }
            }
            Operation::Pattern(pattern) => self.positions.extend(&mut pattern.columns),
            Operation::Rolling(rolling) => {
                self.expressions.extend(&mut rolling.keys);
                self.positions.push(&mut rolling.column);
            }
            Operation::Join(join) => {
                self.expressions.extend(&mut join.condition);
                self.positions.extend(&mut join.emit);
                let times = join.time.as_mut().and_then(JoinTime::columns_mut);
                for [left, right] in join.keys.iter_mut().map(|key| &mut key.columns).chain(times) {
                    self.positions.push(left);
                    self.right_positions.push(right);
                }
            }
            Operation::Values(_) | Operation::Sink(_) => {}
        }
    }

    fn add_time(&mut self, time: &'a mut WindowTime) {
        match time {
            WindowTime::Event(column) | WindowTime::Assigned { end: column } => self.positions.push(column),
            WindowTime::Processing => {}
        }
    }

    fn add_grouping(&mut self, keys: &'a mut [usize], calls: &'a mut [AggregateCall]) {
        self.positions.extend(keys);
        self.expressions.extend(calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter)));
    }
}

/// Calls `visit` once for each mention of a column.
pub fn visit_columns(expr: &Expr, mut visit: impl FnMut(usize)) {
    expr.walk(&mut |part| part.as_column().into_iter().for_each(&mut visit));
}

/// A measure of an expression's size: its operators and list items. Columns and short literals are free.
pub fn weight(expr: &Expr) -> usize {
    let mut total = 0;
    expr.walk(&mut |part| {
        total += match &part.kind {
            ExprKind::Column(_) | ExprKind::Literal(_) => part.constant_terms(),
            ExprKind::Apply { function, arguments } => function.terms() + arguments.len(),
            ExprKind::InList(_, items) => 1 + items.len().max(part.constant_terms()),
            _ => part.operands().len().max(1),
        }
    });
    total
}
