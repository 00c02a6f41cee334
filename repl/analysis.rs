//! What EXPLAIN ANALYZE shows of a job that has ended.

use fuseline_cluster::coordination::{ChainVitals, JobState, OperatorVitals, Outcome};
use fuseline_planner::{Analysis, Measured};

pub fn of(outcome: &Outcome) -> Analysis {
    Analysis {
        is_whole: outcome.state == JobState::Finished && outcome.resume_from.is_none(),
        elapsed_ms: outcome.vitals.age_ms(),
        operators: outcome.vitals.chains.iter().map(measured).collect(),
    }
}

fn measured(chain: &ChainVitals) -> Vec<Measured> {
    let mut operators: Vec<Measured> = Vec::new();
    for OperatorVitals { totals, .. } in &chain.operators {
        // Of operators that run as one, the last counts the rows out.
        if let Some(first) = totals.fused_with.and_then(|first| operators.get_mut(first)) {
            first.rows_out += totals.rows_out;
        }
        operators.push(Measured {
            fused_with: totals.fused_with,
            rows_in: totals.rows_in,
            right_rows_in: totals.right_rows_in,
            rows_out: totals.rows_out,
            busy_ns: totals.busy_ns,
            peak_state_bytes: totals.peak_state_bytes,
            late_rows: totals.late_rows,
        });
    }
    operators
}
