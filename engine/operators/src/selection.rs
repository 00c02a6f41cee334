//! Says which rows reach each operator, so that a restore can tell when an edited filter matters.
//!
//! Identities leave filters out, as state usually outlives an edit of one. These digests are of the
//! filters where the planner has put them, and are specified in `docs/state-format.md`.

use std::collections::BTreeSet;

use fuseline_expr::{Expr, Field};
use fuseline_plan::{JobOperator, Operation};
use xxhash_rust::xxh3::xxh3_64;

/// What is known of the rows that an operator emits.
#[derive(Clone, Default)]
pub struct Selection {
    columns: Vec<String>,
    /// Every condition since the sources.
    conditions: BTreeSet<String>,
    /// The conditions that retractions have had to pass since they were made.
    on_changes: BTreeSet<String>,
    updates: bool,
}

impl Selection {
    /// `sides` are the columns of its left and right inputs.
    pub fn of(operator: &JobOperator, has_state: bool, inputs: &[&Self], sides: [&[Field]; 2]) -> Self {
        let input = inputs.first().map_or(&[][..], |input| &input.columns);
        let (columns, filter) = match &operator.operation {
            Operation::Calc(calc) => {
                let columns = calc.projection.iter().map(|expr| meaning(expr, input)).collect();
                (columns, conjuncts(calc.filter.as_ref(), input))
            }
            Operation::Watermark(_) => (input.to_vec(), Vec::new()),
            Operation::Source(source) => {
                let columns = names(&operator.columns);
                let filter = conjuncts(source.filter.as_ref(), &columns);
                (columns, filter)
            }
            Operation::Join(join) => {
                (names(&operator.columns), conjuncts(join.condition.as_ref(), &sides.map(names).concat()))
            }
            _ if operator.column_ids.len() == operator.columns.len() => (operator.column_ids.clone(), Vec::new()),
            _ => (names(&operator.columns), Vec::new()),
        };
        let makes_its_changes = has_state && !matches!(operator.operation, Operation::Watermark(_));
        let passed_on = inputs.iter().filter(|_| !makes_its_changes).flat_map(|input| &input.on_changes);
        Self {
            columns,
            conditions: inputs.iter().flat_map(|input| &input.conditions).chain(&filter).cloned().collect(),
            on_changes: passed_on.chain(filter.iter().filter(|_| operator.updates)).cloned().collect(),
            updates: operator.updates,
        }
    }

    pub fn digest(&self) -> String {
        digest(&self.conditions)
    }

    /// What decides which retractions come from these inputs. An operator that stores rows by
    /// position finds them by all their columns, so to it those count too.
    pub fn digest_of_changes(inputs: &[&Self], with_columns: bool) -> String {
        let conditions: BTreeSet<_> = inputs.iter().flat_map(|input| &input.on_changes).collect();
        let columns = inputs.iter().filter(|input| with_columns && input.updates).flat_map(|input| &input.columns);
        digest(conditions.into_iter().chain(columns))
    }
}

fn names(columns: &[Field]) -> Vec<String> {
    columns.iter().map(|column| digest([&column.name])).collect()
}

/// Apart, so that it does not matter which filters the planner has merged.
fn conjuncts(filter: Option<&Expr>, columns: &[String]) -> Vec<String> {
    let (mut left, mut found) = (Vec::from_iter(filter), Vec::new());
    while let Some(expr) = left.pop() {
        match expr.canonical_step().as_deref() {
            Some("and") => left.extend(expr.operands()),
            _ => found.push(meaning(expr, columns)),
        }
    }
    found
}

fn meaning(expr: &Expr, columns: &[String]) -> String {
    if let Some(column) = expr.as_column() {
        return columns.get(column).cloned().unwrap_or_default();
    }
    let operands = expr.operands().into_iter().map(|operand| meaning(operand, columns));
    digest(&expr.canonical_step().into_iter().chain(operands).collect::<Vec<_>>())
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let lines: String = parts.into_iter().flat_map(|part| [part, "\n"]).collect();
    format!("{:016x}", xxh3_64(lines.as_bytes()))
}
