//! Says what a join does.

use std::collections::HashSet;

use fuseline_expr::{Expr, Field};
use fuseline_plan::{Join, JoinKey, JoinKind, JoinTime, Side};

use super::describe::{duration, location};
use super::layout::shorten;

/// Such as `LEFT JOIN ON left.dept = right.dept AND salary < budget`.
pub fn describe_join(join: &Join, inputs: [&[Field]; 2], width: usize) -> Vec<String> {
    let columns = pair_columns(inputs);
    let name = |at: usize| shorten(&columns[at].name, width);
    let key = |&JoinKey { columns: [left, right], nulls_match }: &JoinKey| {
        let operator = if nulls_match { "IS NOT DISTINCT FROM" } else { "=" };
        format!("{} {operator} {}", name(left), name(inputs[0].len() + right))
    };
    let keys: Vec<String> = join.keys.iter().map(key).collect();
    let mut clauses = vec![match join.kind {
        JoinKind::IntersectAll | JoinKind::ExceptAll => join.kind.canonical().into(),
        kind if keys.is_empty() => format!("{} without a key", kind.canonical()),
        kind => format!("{} ON {}", kind.canonical(), keys.join(" AND ")),
    }];
    // The backticks around a name with a dot would make it look like one column's.
    let unquoted = |condition: &Expr| {
        let qualified = columns.iter().filter(|column| column.name.contains('.'));
        qualified.fold(condition.display(&columns).to_string(), |text, column| {
            text.replace(&format!("`{}`", column.name), &column.name)
        })
    };
    clauses.extend(join.condition.iter().map(|condition| format!("tests each pair for {}", unquoted(condition))));
    if let Some(time) = &join.time {
        let names = time.columns().map(|[left, right]| [name(left), name(inputs[0].len() + right)]);
        clauses.extend(describe_time(
            time,
            names.unwrap_or(["the left's arrival", "the right's arrival"].map(String::from)),
        ));
    }
    clauses
}

/// What time has to do with a join.
fn describe_time(time: &JoinTime, [left, right]: [String; 2]) -> Vec<String> {
    match time {
        JoinTime::Interval(interval) => {
            let shifted = |millis: i64| match millis {
                0 => left.clone(),
                _ => format!("{left} {} {}", if millis < 0 { '-' } else { '+' }, duration(millis.abs())),
            };
            let range = format!("{right} from {} to {}", shifted(interval.lower), shifted(interval.upper));
            let kept = |side: Side| format!("the watermark frees only the {} rows", side.other().name());
            std::iter::once(range).chain(interval.kept.map(kept)).collect()
        }
        JoinTime::Window { .. } => vec!["when the window closes".into()],
        JoinTime::Temporal { .. } => vec![
            format!("the version by {right} AS OF {left}"),
            "the watermark frees all but the last version of each key".into(),
        ],
        JoinTime::Lookup(table) => {
            let loads =
                |table: &fuseline_plan::Table| format!("each subtask loads {} ({})", table.name, location(table));
            table.iter().map(|lookup| loads(&lookup.source.table)).collect()
        }
    }
}

/// The columns of both inputs. A name that both have is qualified by its side.
fn pair_columns(inputs: [&[Field]; 2]) -> Vec<Field> {
    let mut columns = Vec::new();
    for side in Side::BOTH {
        let others: HashSet<&str> = inputs[side.other() as usize].iter().map(|it| it.name.as_str()).collect();
        columns.extend(inputs[side as usize].iter().map(|column| {
            let prefix =
                if others.contains(column.name.as_str()) { format!("{}.", side.name()) } else { String::new() };
            Field::new(prefix + &column.name, column.ty.clone())
        }));
    }
    columns
}
