//! Binds UNION, INTERSECT and EXCEPT. All of them take NULL as equal to NULL.

use fuseline_expr::{Field, TypeKind, build};
use fuseline_plan::{Diagnostic, Join, JoinKey, JoinKind, NodeKind, Operation, Span};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::{Binder, Column, Item, Placed, Relation, Role, columns_counted};
use crate::Result;
use crate::sql::refusal::Missing;
use crate::sql::syntax::forms::body_place;

/// The rows of an operand, and its place.
type Operand = (Relation, Span);

impl Binder<'_> {
    /// Binds a chain of set operators from the left, without recursion. A run of unions is one node.
    pub(super) fn set_operation(&mut self, mut body: &SetExpr) -> Result<Relation> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            steps.push((op, set_quantifier, &**right));
            body = left;
        }
        let span = body_place(body);
        let mut united = vec![(self.body(body)?, span)];
        let mut steps = steps.into_iter().rev().peekable();
        while let Some((op, quantifier, right)) = steps.next() {
            let right = (self.body(right)?, body_place(right));
            let all = match quantifier {
                SetQuantifier::All => true,
                SetQuantifier::None | SetQuantifier::Distinct => false,
                _ => return Err(Missing::Foreign("BY NAME").at(right.1)),
            };
            let rows = match op {
                SetOperator::Union => {
                    united.push(right);
                    if all || steps.peek().is_some_and(|(next, how, _)| *next == op && *how == quantifier) {
                        continue;
                    }
                    self.union(united)?
                }
                SetOperator::Minus => return Err(Missing::Foreign("MINUS").at(right.1).help("write EXCEPT")),
                _ => {
                    let left = (self.union(united)?, span);
                    self.compare_rows(op, all, [left, right])?
                }
            };
            united = vec![(if all { rows } else { self.distinct(&rows, span)? }, span)];
        }
        self.union(united)
    }

    fn union(&mut self, mut operands: Vec<Operand>) -> Result<Relation> {
        if operands.len() == 1 {
            return Ok(operands.remove(0).0);
        }
        let (nodes, columns) = self.converted(&operands, "UNION")?;
        Ok(self.add(NodeKind::Union, nodes, columns, operands[0].1))
    }

    /// INTERSECT and EXCEPT are joins on all columns.
    fn compare_rows(&mut self, op: &SetOperator, all: bool, operands: [Operand; 2]) -> Result<Relation> {
        self.count_join(operands[1].1)?;
        let kind = match (op, all) {
            (SetOperator::Intersect, true) => JoinKind::IntersectAll,
            (SetOperator::Intersect, false) => JoinKind::Semi,
            (_, true) => JoinKind::ExceptAll,
            (_, false) => JoinKind::Anti,
        };
        let (nodes, columns) = self.converted(&operands, &op.to_string())?;
        let keys = (0..columns.len()).map(|at| JoinKey { columns: [at; 2], nulls_match: true }).collect();
        let join = Join { keys, ..Join::new(kind, None, [columns.len(); 2]) };
        let columns = columns.into_iter().map(|column| Column::plain(column.field)).collect();
        Ok(self.add(Operation::Join(join), nodes, columns, operands[1].1))
    }

    /// Converts the operands to their common types. Gives their nodes, and the columns of all.
    fn converted(&mut self, operands: &[Operand], operator: &str) -> Result<(Vec<usize>, Vec<Column>)> {
        let mut columns = operands[0].0.columns.clone();
        for (input, span) in &operands[1..] {
            columns = unite(&columns, &input.columns, operator, *span)?;
        }
        let mut nodes = Vec::new();
        for (input, span) in operands {
            let convert = |(item, column): (Item, &Column)| {
                let (expr, name) = (build::coerce(item.expr, &column.field.ty).at(*span)?, column.field.name.clone());
                Ok(Item { expr, name, ..item })
            };
            let items = input.items(*span).into_iter().zip(&columns).map(convert).collect::<Result<_>>()?;
            nodes.push(self.calc(input, None, items, *span).node);
        }
        Ok((nodes, columns))
    }
}

/// The columns of a set operation, given those of its operands so far and of the next.
fn unite(so_far: &[Column], next: &[Column], operator: &str, span: Span) -> Result<Vec<Column>> {
    if so_far.len() != next.len() {
        let message =
            format!("this side of {operator} has {}, but the first has {}", columns_counted(next.len()), so_far.len());
        return Err(Diagnostic::new(message).at(span).help("select the same number of columns on every side"));
    }
    let unite = |(left, right): (&Column, &Column)| {
        let name = &left.field.name;
        let ty = build::common_type(&[left.field.ty.clone(), right.field.ty.clone()]).at(span);
        let ty = ty.map_err(|error| error.label(format!("in the column `{name}` of this side of {operator}")))?;
        Ok(Column { role: common_role(left, right), ..Column::plain(Field::new(name, ty)) })
    };
    so_far.iter().zip(next).map(unite).collect()
}

fn common_role(left: &Column, right: &Column) -> Role {
    let is_instant = |column: &Column| matches!(column.field.ty.kind, TypeKind::TimestampLtz(_));
    match &left.role {
        _ if is_instant(left) != is_instant(right) => Role::Plain,
        // No watermark closes these, and each side assigned them by its own reading of the clock.
        Role::WindowStart(windowing) | Role::WindowEnd(windowing) if windowing.on_processing_time => Role::Plain,
        role if *role == right.role => role.clone(),
        role if role.outside_window() == right.role.outside_window() => role.outside_window(),
        _ => Role::Plain,
    }
}
