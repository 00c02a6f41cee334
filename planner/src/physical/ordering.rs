//! Decides when a sort, a Top-N or an OVER emits its results, and what tells them apart.

use fuseline_plan::{Clock, Diagnostic, JobSettings, Operation, Ordered, Ranking, Sink, Timing, Top, Work};

use super::{Connector, Operator};

/// What is known of a job before its changes are.
pub(super) struct Circumstances {
    /// For each operator, whether its input ends by itself.
    ends: Vec<bool>,
    /// For each operator, whether its rows get to the right input of a temporal join.
    is_joined: Vec<bool>,
    batch: bool,
    /// Whether the job is a SELECT, whose client shows only the final table of a job that ends.
    returns_rows: bool,
}

impl Circumstances {
    pub fn of(operators: &[Operator], settings: &JobSettings) -> Self {
        let mut ends: Vec<bool> = Vec::with_capacity(operators.len());
        for operator in operators {
            ends.push(match &operator.connector {
                Connector::Source(source) => source.bounded,
                _ => operator.inputs.iter().all(|edge| ends[edge.from]),
            });
        }
        let returns_rows = operators.iter().any(|it| matches!(it.operation, Operation::Sink(Sink::Collect)));
        let mut is_joined = vec![false; operators.len()];
        for (id, operator) in operators.iter().enumerate().rev() {
            for edge in &operator.inputs {
                is_joined[edge.from] |= is_joined[id] || operator.reads_versions(edge);
            }
        }
        Self { ends, is_joined, batch: settings.batch, returns_rows }
    }

    pub fn settle(&self, id: usize, operator: &mut Operator, input_updates: bool) -> Result<(), Diagnostic> {
        if let Operation::Ordered(ordered) = &mut operator.operation {
            ordered.input_updates = input_updates;
            ordered.every_version = self.is_joined[id] && ordered.version_time().is_some();
            ordered.timing = self.timing(ordered, self.ends[id]).map_err(|error| error.at(operator.span))?;
        }
        Ok(())
    }

    fn timing(&self, ordered: &Ordered, ends: bool) -> Result<Timing, Diagnostic> {
        let appends = !ordered.input_updates;
        let in_time = match ordered.clock {
            Some(Clock::Processing { descending: false }) if appends => Some(Timing::Arrival),
            Some(Clock::Event) if appends && !self.batch && !ordered.order[0].descending => Some(Timing::Watermark),
            _ => None,
        };
        let in_window = (appends && !self.batch && ordered.window.is_some()).then_some(Timing::WindowEnd);
        let at_end = |is_better: bool| {
            (!ordered.every_version && (self.batch || (ends && is_better))).then_some(Timing::InputEnd)
        };
        Ok(match &ordered.work {
            Work::Sort => in_time.or(at_end(true)).ok_or_else(endless_sort)?,
            Work::Top(top) => {
                let is_plain_limit = appends && top.is_limit && ordered.order.is_empty() && ordered.clock.is_none();
                let in_time = in_time.filter(|timing| *timing == Timing::Arrival || keeps_first(ordered, top));
                let sorts_table = top.is_limit && (self.returns_rows || top.last == u64::MAX);
                let early = in_window.or(in_time).or(is_plain_limit.then_some(Timing::Arrival));
                early.or(at_end(sorts_table)).unwrap_or(Timing::Updating)
            }
            Work::Over(over) => {
                let in_time = in_time.filter(|_| over.only_looks_back());
                if in_time.is_none() && ordered.order.is_empty() && over.frame.measures_range() {
                    return Err(late_processing_time());
                }
                in_time.or(in_window).or(at_end(appends || over.reach().is_none())).unwrap_or(Timing::Updating)
            }
        })
    }
}

/// Whether it is the deduplication that Flink holds back until no earlier row can come.
fn keeps_first(ordered: &Ordered, top: &Top) -> bool {
    top.ranking == Ranking::RowNumber && top.last == 1 && !top.is_limit && ordered.order.len() == 1
}

fn endless_sort() -> Diagnostic {
    Diagnostic::new("cannot sort rows that never end").label("this ORDER BY could never emit its first row").help(
        "add a LIMIT, or order first by an ascending time attribute of rows that are only appended, or read a \
         bounded table",
    )
}

fn late_processing_time() -> Diagnostic {
    Diagnostic::new("a RANGE on processing time must ascend, end by the current row, and read rows that never change")
        .help("count rows with ROWS, or order by a column that holds a time")
}

/// Columns that tell apart the rows of an updating result, which has `width` columns.
pub(super) fn unique_key(ordered: &Ordered, width: usize, input_key: Option<&Vec<usize>>) -> Option<Vec<usize>> {
    match &ordered.work {
        Work::Top(top) if top.is_keyed_by_rank() => {
            Some(ordered.keys.iter().copied().chain((top.first < top.last).then_some(width - 1)).collect())
        }
        _ => input_key.cloned(),
    }
}

/// Why an operation that is [`Timing::Updating`] retracts, and what would not.
pub(super) fn explain_updates(ordered: &Ordered) -> (String, &'static str) {
    let in_windows = "partition by `window_start` and `window_end` of a window as well, which emits each row once";
    let (cause, alternative) = match &ordered.work {
        Work::Top(top) if top.is_limit => (
            "LIMIT retracts a row when another takes its place",
            "SET 'execution.runtime-mode' = 'batch', which emits only the final rows",
        ),
        Work::Top(top) if top.last == 1 && ordered.newest_first() => {
            ("keeping the last row of each key retracts the one before", in_windows)
        }
        Work::Top(_) => ("the Top-N retracts a row when a better one comes", in_windows),
        Work::Over(_) if ordered.input_updates => (
            "OVER retracts a result when a row of its frame changes",
            "compute it on rows that are only appended, or SET 'execution.runtime-mode' = 'batch'",
        ),
        Work::Sort | Work::Over(_) => (
            "OVER retracts a result when a later row enters its frame",
            "order by an ascending time attribute, with a frame that ends by the current row",
        ),
    };
    (cause.into(), alternative)
}
