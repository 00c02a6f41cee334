//! Decides how the rows of each edge travel.
//!
//! Invariant: a retraction takes the same channel as its row, and so never overtakes it.

use fuseline_expr::Expr;
use fuseline_plan::{Diagnostic, Partitioning, Span};

use super::{Edge, Operator};

pub(super) struct Exchange {
    pub partitioning: Partitioning,
    /// Why rows leave their subtask; `None` for a forward edge.
    pub reason: Option<String>,
}

pub(super) fn exchange(from: &Operator, edge: &Edge, to: &Operator) -> Result<Exchange, Diagnostic> {
    let forward = Exchange { partitioning: Partitioning::Forward, reason: None };
    let (partitioning, reason) = match (&edge.requested, to.input_keys(edge.side).as_deref()) {
        (_, Some([])) if !to.is_stage() => (Partitioning::Global, "one subtask must see every row".into()),
        (_, Some(keys)) if !to.is_stage() => (hash(from, keys), SAME_KEY.into()),
        (Some((Partitioning::Forward, span)), _) if from.parallelism != to.parallelism => {
            return Err(uneven_forward(from, to, *span));
        }
        (Some((Partitioning::Forward, _)), _) => return Ok(forward),
        (Some((keyed @ Partitioning::Hash(_), _)), _) => (keyed.clone(), SAME_KEY.into()),
        (Some((other, _)), _) => {
            (other.clone(), format!("the script asks for {}()", other.strategy().to_string().to_lowercase()))
        }
        (None, _) if from.parallelism == to.parallelism => return Ok(forward),
        (None, _) => {
            (Partitioning::Rebalance, format!("parallelism changes from {} to {}", from.parallelism, to.parallelism))
        }
    };
    let scatters = matches!(partitioning, Partitioning::Rebalance | Partitioning::Rescale | Partitioning::Shuffle);
    Ok(if scatters && from.updates {
        let reason = format!("{reason}, and a retraction must follow its row");
        Exchange { partitioning: keeping_order(from, to), reason: Some(reason) }
    } else if let Some(keys) = super::upserts::primary_key(to).filter(|_| scatters && to.parallelism > 1) {
        Exchange {
            partitioning: hash(from, keys),
            reason: Some(format!("{reason}, and a key's rows must stay in order")),
        }
    } else {
        Exchange { partitioning, reason: Some(reason) }
    })
}

const SAME_KEY: &str = "rows with the same key must meet in one subtask";

/// Spreads an updating stream by its unique key or, failing that, by the whole row.
fn keeping_order(from: &Operator, to: &Operator) -> Partitioning {
    let keys = from.unique_key.clone().unwrap_or_else(|| (0..from.columns.len()).collect());
    if keys.is_empty() || to.parallelism == 1 { Partitioning::Global } else { hash(from, &keys) }
}

fn hash(from: &Operator, keys: &[usize]) -> Partitioning {
    Partitioning::Hash(keys.iter().map(|key| Expr::column(*key, from.columns[*key].ty.clone())).collect())
}

fn uneven_forward(from: &Operator, to: &Operator, span: Option<Span>) -> Diagnostic {
    let describe = |operator: &Operator| format!("`{}` has {}", operator.label(), operator.parallelism);
    Diagnostic::new(format!("`forward()` needs equal parallelism, but {} and {}", describe(from), describe(to)))
        .at(span.or(to.span))
        .label("each subtask would need exactly one partner")
        .help("give both the same `@parallelism`, or use `rescale()` or `rebalance()`")
}
