//! What a sort, a Top-N or an OVER means. A Top-N is still an OVER here, as no rewrite has run.

use fuseline_plan::{Ordered, OverCall, SortKey, Work};

use super::{Meaning, digest, tagged};

pub(super) fn of_ordered(plan: &Ordered, input: &Meaning) -> Meaning {
    let (work, calls) = match &plan.work {
        Work::Sort => ("sort".into(), &[][..]),
        Work::Top(top) => (format!("limit {} {}", top.first, top.last), &[][..]),
        Work::Over(over) => (format!("over {}", over.frame.canonical()), &over.calls[..]),
    };
    let sort_key = |key: &SortKey| {
        let nulls = if key.nulls_first { "nulls first" } else { "nulls last" };
        digest([&*input.columns[key.column], if key.descending { "descending" } else { "ascending" }, nulls])
    };
    let ties = if plan.order.is_empty() && plan.newest_first() { "newest" } else { "oldest" };
    let keys = plan.keys.iter().map(|key| input.columns[*key].clone()).chain(plan.order.iter().map(sort_key));
    let rows = tagged(&["ordered", &input.rows, &work, ties], keys);
    let call = |call: &OverCall| {
        let own = match call {
            OverCall::Aggregate(call) => input.call(call),
            OverCall::Ranking(ranking) => ranking.name().into(),
            OverCall::PercentRank => "PERCENT_RANK".into(),
            OverCall::CumeDist => "CUME_DIST".into(),
            OverCall::Ntile(tiles) => format!("NTILE {tiles}"),
            OverCall::Shift { offset, value, default } => {
                digest(["shift", &offset.to_string(), &input.of(value), &input.of(default)])
            }
        };
        digest([&*rows, &own])
    };
    Meaning { columns: input.columns.iter().cloned().chain(calls.iter().map(call)).collect(), rows }
}
