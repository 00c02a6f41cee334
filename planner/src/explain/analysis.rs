//! What a run adds to the plan: the rows, time and state of each operator.

use fuseline_plan::units::{show_count, show_duration, show_size};
use fuseline_plan::{Operation, VertexId};
use serde_json::{Value, json};

use super::Plan;

pub struct Analysis {
    /// Whether the job ran to its end.
    pub is_whole: bool,
    pub elapsed_ms: u64,
    /// By vertex and operator.
    pub operators: Vec<Vec<Measured>>,
}

/// Sums over an operator's subtasks.
pub struct Measured {
    /// Operators that run as one are measured at the first of them, which the others name here.
    pub fused_with: Option<usize>,
    pub rows_in: u64,
    /// Those of `rows_in` that came to a join's right input.
    pub right_rows_in: u64,
    pub rows_out: u64,
    /// Without the time in the operators that it feeds, or in waits.
    pub busy_ns: u64,
    pub peak_state_bytes: u64,
    pub late_rows: u64,
}

impl Analysis {
    fn busy_ns(&self) -> u64 {
        self.operators.iter().flatten().map(|operator| operator.busy_ns).sum()
    }

    pub(super) fn heading(&self) -> String {
        let ending = if self.is_whole { "ran for" } else { "was stopped after" };
        format!("{ending} {}; its operators worked for {}", show_duration(self.elapsed_ms), time(self.busy_ns()))
    }
}

impl Plan<'_> {
    fn measured(&self, vertex: VertexId, at: usize) -> Option<(&Analysis, &Measured)> {
        self.analysis.and_then(|analysis| Some((analysis, analysis.operators.get(vertex)?.get(at)?)))
    }

    pub(super) fn measured_clause(&self, vertex: VertexId, at: usize) -> Option<String> {
        let ((analysis, measured), operators) = (self.measured(vertex, at)?, &self.job.vertices[vertex].operators);
        if let Some(first) = measured.fused_with {
            return Some(format!("= counted with {}", operators.get(first)?.name));
        }
        let rows = |amount| show_count(amount, "row");
        let (taken, given) = (rows(measured.rows_in), rows(measured.rows_out));
        let flow = match &operators[at].operation {
            Operation::Source(_) | Operation::Values(_) => format!("{taken} read, {given} out"),
            Operation::Sink(_) => format!("{taken} in"),
            Operation::Join(join) if join.lookup_table().is_none() => {
                let left = rows(measured.rows_in.saturating_sub(measured.right_rows_in));
                format!("{left} left, {} right, {given} out", rows(measured.right_rows_in))
            }
            _ => format!("{taken} in, {given} out"),
        };
        let share = 100.0 * measured.busy_ns as f64 / analysis.busy_ns().max(1) as f64;
        let mut parts = vec![flow, format!("{} ({share:.0}%)", time(measured.busy_ns))];
        parts.extend((measured.late_rows > 0).then(|| show_count(measured.late_rows, "late row")));
        parts
            .extend((measured.peak_state_bytes > 0).then(|| format!("state {}", show_size(measured.peak_state_bytes))));
        Some(format!("= {}", parts.join(" · ")))
    }

    pub(super) fn measured_json(&self, vertex: VertexId, at: usize) -> Option<Value> {
        let ((_, measured), operators) = (self.measured(vertex, at)?, &self.job.vertices[vertex].operators);
        Some(match measured.fused_with {
            Some(first) => json!({"counted_with": operators.get(first)?.name}),
            None => json!({
                "rows_in": measured.rows_in,
                "right_rows_in": measured.right_rows_in,
                "rows_out": measured.rows_out,
                "time_ms": measured.busy_ns as f64 / 1e6,
                "peak_state_bytes": measured.peak_state_bytes,
                "late_rows": measured.late_rows,
            }),
        })
    }
}

fn time(nanos: u64) -> String {
    if nanos < 10_000_000 { format!("{:.2} ms", nanos as f64 / 1e6) } else { show_duration(nanos / 1_000_000) }
}
