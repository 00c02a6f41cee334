//! Says what a sort, a Top-N or an OVER does.

use fuseline_expr::{Field, Value};
use fuseline_plan::{Clock, Frame, Ordered, OverCall, SortKey, StateBound, Timing, Top, Work};

use super::describe::{Describer, duration, list};
use super::layout::count;

impl Describer<'_> {
    pub(super) fn ordered(&self, ordered: &Ordered) -> Vec<String> {
        let mut clauses = Vec::new();
        if !ordered.keys.is_empty() {
            clauses
                .push(format!("PARTITION BY {}", list(ordered.keys.iter().map(|key| self.input[*key].name.clone()))));
        }
        if let Some(Clock::Processing { descending }) = ordered.clock {
            clauses.push(format!("ORDER BY processing time{}", if descending { " DESC" } else { "" }));
        } else if !ordered.order.is_empty() {
            clauses.push(format!("ORDER BY {}", list(ordered.order.iter().map(|key| sort_key(key, self.input)))));
        }
        match &ordered.work {
            Work::Sort => {}
            Work::Top(top) => clauses.push(ranks(top)),
            Work::Over(over) => {
                clauses.push(list(over.calls.iter().map(|call| self.over_call(call))));
                if over.calls.iter().any(|call| matches!(call, OverCall::Aggregate(_))) {
                    clauses.push(frame(&over.frame, ordered.clock.is_some()));
                }
            }
        }
        let timing = match ordered.timing {
            Timing::Arrival | Timing::Updating => None,
            Timing::Watermark => Some("emits a row when the watermark reaches it"),
            Timing::WindowEnd => Some("emits when the window closes"),
            Timing::InputEnd => Some("emits when its input ends"),
        };
        clauses.extend(timing.map(String::from));
        clauses.extend(kept(ordered));
        clauses
    }

    fn over_call(&self, call: &OverCall) -> String {
        match call {
            OverCall::Aggregate(call) => self.cut(call.display(self.input)),
            OverCall::Ranking(ranking) => format!("{}()", ranking.name()),
            OverCall::PercentRank => "PERCENT_RANK()".into(),
            OverCall::CumeDist => "CUME_DIST()".into(),
            OverCall::Ntile(tiles) => format!("NTILE({tiles})"),
            OverCall::Shift { offset, value, default } => {
                let name = if *offset > 0 { "LEAD" } else { "LAG" };
                format!("{name}({}, {}, {})", self.sql(value), offset.unsigned_abs(), self.sql(default))
            }
        }
    }
}

/// What it keeps of rows that time does not free.
fn kept(ordered: &Ordered) -> Option<String> {
    ordered.state_bound().filter(|bound| *bound != StateBound::Watermark && *bound != StateBound::Clock)?;
    let kept = match (ordered.timing, &ordered.work) {
        (Timing::Arrival | Timing::Watermark, Work::Over(over)) => match over.reach() {
            Some((before, _)) => count(before, "row"),
            None if over.frame.start.is_some() => "a frame".into(),
            None => "running results".into(),
        },
        (Timing::Arrival | Timing::Watermark, Work::Top(_)) => "a count".into(),
        (_, Work::Top(top)) if !ordered.input_updates && top.last < u64::MAX => count(top.last, "rank"),
        _ => return Some("keeps every row".into()),
    };
    Some(format!("keeps {kept}{}", if ordered.keys.is_empty() { "" } else { " for each key" }))
}

fn sort_key(key: &SortKey, input: &[Field]) -> String {
    let options = match (key.descending, key.nulls_first) {
        (false, true) => "",
        (false, false) => " NULLS LAST",
        (true, false) => " DESC",
        (true, true) => " DESC NULLS FIRST",
    };
    format!("{}{options}", input[key.column].name)
}

fn ranks(top: &Top) -> String {
    let (name, skipped) = (top.ranking.name(), top.first - 1);
    match (top.is_limit, skipped, top.last) {
        (true, _, u64::MAX) => format!("OFFSET {skipped}"),
        (true, 0, last) => format!("LIMIT {last}"),
        (true, _, last) => format!("LIMIT {} OFFSET {skipped}", last - skipped),
        (false, _, last) if top.first == last => format!("{name}() = {last}"),
        (false, 0, last) => format!("{name}() <= {last}"),
        (false, _, last) => format!("{name}() BETWEEN {} AND {last}", top.first),
    }
}

fn frame(frame: &Frame, in_time: bool) -> String {
    let end = |distance: &Option<Value>, unbounded: &str| {
        let (size, precedes) = match distance {
            Some(Value::Int(0)) => return "CURRENT ROW".into(),
            Some(Value::Int(millis)) if in_time && !frame.in_rows => (duration(millis.abs()), *millis < 0),
            Some(Value::Int(whole)) => (whole.unsigned_abs().to_string(), *whole < 0),
            Some(Value::Float(real)) => (real.abs().to_string(), *real < 0.0),
            _ => return format!("UNBOUNDED {unbounded}"),
        };
        format!("{size} {}", if precedes { "PRECEDING" } else { "FOLLOWING" })
    };
    let units = if frame.in_rows { "ROWS" } else { "RANGE" };
    format!("{units} BETWEEN {} AND {}", end(&frame.start, "PRECEDING"), end(&frame.end, "FOLLOWING"))
}
