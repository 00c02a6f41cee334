//! Batch mode. Invariant: retractions end at a fold, so all else sees final rows.

use fuseline_plan::{Diagnostic, Operation};

use super::changes::starts_updates;
use super::{Connector, Operator, read_from, rebuild};

pub(super) fn emit_final_rows(operators: Vec<Operator>) -> Result<Vec<Operator>, Diagnostic> {
    operators.iter().try_for_each(check_suits)?;
    // A feed that repeats changes is folded only once they are normalized.
    let mut normalized = vec![false; operators.len()];
    for (id, operator) in operators.iter().enumerate().rev() {
        let is_raw = normalized[id] || matches!(operator.operation, Operation::Upsert(_));
        operator.inputs.iter().for_each(|edge| normalized[edge.from] |= is_raw);
    }
    let mut normalized = normalized.into_iter();
    Ok(rebuild(operators, |rebuilt, mut operator| {
        operator.emits_at_end = matches!(operator.operation, Operation::Aggregate(_));
        let updates = match operator.operation {
            // A sort, a Top-N and an OVER each decide for themselves to wait for the end.
            Operation::Aggregate(_) | Operation::Ordered(_) => false,
            Operation::Upsert(_) => true,
            _ => starts_updates(&operator),
        };
        if normalized.next() == Some(true) || !updates {
            return operator;
        }
        let (columns, span) = (operator.columns.clone(), operator.span);
        let fold = Operation::Fold((0..columns.len()).collect());
        Operator { emits_at_end: true, ..Operator::new(fold, read_from(rebuilt, operator), columns, span) }
    }))
}

fn check_suits(operator: &Operator) -> Result<(), Diagnostic> {
    match (&operator.operation, &operator.connector) {
        (Operation::Source(source), Connector::Source(traits)) if !traits.bounded => Err(Diagnostic::new(format!(
            "batch mode needs bounded tables, but `{}` is unbounded",
            source.table.name
        ))
        .at(operator.span)
        .label("its rows never end, so no result would be final")
        .help("SET 'execution.runtime-mode' = 'streaming', or bound the table, as 'number-of-rows' does for datagen")),
        (Operation::Join(_), _) if operator.inputs.iter().any(|edge| operator.reads_versions(edge)) => Err(
            Diagnostic::new("a temporal join is not supported in batch mode, which keeps only a table's last version")
                .at(operator.span)
                .help("SET 'execution.runtime-mode' = 'streaming', in which its result is final too"),
        ),
        _ => Ok(()),
    }
}
