//! Cumulating, session and count windows, and the state that every kind of window holds.

use fuseline_plan::{self as plan, Window, WindowShape, WindowTime};

use super::window::{bounds, clock, with_bounds};
use super::*;
use crate::window::aggregator;

fn build(shape: WindowShape, calls: &[AggregateCall], phase: Phase, environment: &Environment) -> Box<dyn Operator> {
    let (window, time) = (Window { shape, offset: 0 }, WindowTime::Event(TIME));
    let plan = plan::WindowAggregate { window, time, instants: false, keys: vec![KEY], calls: calls.to_vec(), phase };
    aggregator(&plan, &grouping(&input(), calls, phase, false), environment).unwrap()
}

fn time(row: &Row) -> i64 {
    rank(&row[TIME]).unwrap()
}

/// A window's start and size, and its rows in their order of arrival.
type Filled<'a> = (i64, i64, Vec<&'a Row>);

/// Compares an operator, in any batches and through checkpoints and rescaling, with a model.
fn check(shape: impl Fn(i64) -> WindowShape, model: impl for<'a> Fn(&'a [Row], i64) -> Vec<Filled<'a>>) {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (length, environment) = (random.i64(1..12), environment(random.usize(1..40), false));
        let calls = calls(false, false);
        let build = || build(shape(length), &calls, Phase::Whole, &environment);
        let (mut subtasks, mut clock) = (Subtasks::new(&build), clock());
        let times: Vec<_> = (0..80).map(|at| at + at / 50 * 100 - random.i64(0..15)).collect();
        let rows: Vec<_> = times.into_iter().map(|time| random_row(&mut random, time)).collect();
        for batch in rows.chunks(environment.batch_size()) {
            let stamped = clock.stamp(chunk(&input(), batch)).unwrap();
            feed(stamped, &mut None::<crate::aggregate::Aggregate>, &mut subtasks, &mut random);
            subtasks.watermark(clock.watermark()).unwrap();
        }
        subtasks.watermark(i64::MAX).unwrap();

        let mut expected = Vec::new();
        for (start, size, members) in model(&rows, length) {
            let bounds = if size == 0 { [0; 3].map(Value::Int) } else { bounds(start, size) };
            expected.extend(naive_groups(&calls, &members).into_iter().map(|row| [&row[..], &bounds].concat()));
        }
        assert_eq!(sorted(subtasks.output.rows(&with_bounds(result_fields(&calls)))), sorted(expected), "seed {seed}");
    }
}

/// Whether a window that ends at `end` was open when the row at `at` came.
fn is_open(rows: &[Row], at: usize, end: i64) -> bool {
    rows[..at].iter().all(|earlier| time(earlier) < end - 1)
}

#[test]
fn a_cumulating_window_holds_the_rows_that_came_in_time_for_it() {
    check(
        |step| WindowShape::Cumulate { step, size: 4 * step },
        |rows, step| {
            let window = |steps: i64| {
                let (start, end) = ((steps - 1).div_euclid(4) * 4 * step, steps * step);
                let counts = |at: &usize| (start..end).contains(&time(&rows[*at])) && is_open(rows, *at, end);
                (start, end - start, (0..rows.len()).filter(counts).map(|at| &rows[at]).collect())
            };
            (-20..240).map(window).collect()
        },
    );
}

#[test]
fn a_row_joins_the_open_sessions_that_it_touches() {
    check(
        |gap| WindowShape::Session { gap },
        |rows, gap| {
            let mut sessions: Vec<(i64, i64, Vec<usize>)> = Vec::new();
            for (at, row) in rows.iter().enumerate() {
                let touches = |(start, end, members): &mut (i64, i64, Vec<usize>)| {
                    let is_near = (*start - gap..=*end).contains(&time(row));
                    is_near && rows[members[0]][KEY] == row[KEY] && is_open(rows, at, *end)
                };
                let mut joined = (time(row), time(row) + gap, vec![at]);
                for (start, end, members) in sessions.extract_if(.., touches) {
                    joined = (joined.0.min(start), joined.1.max(end), [joined.2, members].concat());
                }
                joined.2.sort_unstable();
                sessions.extend(is_open(rows, at, joined.1).then_some(joined));
            }
            let filled = |(start, end, members): (i64, i64, Vec<usize>)| {
                (start, end - start, members.into_iter().map(|at| &rows[at]).collect())
            };
            sessions.into_iter().map(filled).collect()
        },
    );
}

#[test]
fn a_count_window_takes_so_many_rows_of_a_key() {
    check(
        |rows| WindowShape::Count { rows },
        |rows, size| {
            let mut by_key: Vec<_> = rows.iter().collect();
            by_key.sort_by_key(|row| rank(&row[KEY]));
            let full = by_key.chunk_by(|a, b| a[KEY] == b[KEY]).flat_map(|rows| rows.chunks_exact(size as usize));
            full.map(|rows| (0, 0, rows.to_vec())).collect()
        },
    );
}

/// The most state that an operator holds, over rows whose keys live for ten rows each.
fn peak_state(shape: WindowShape, batches: i64) -> u64 {
    let mut calls = vec![call(AggregateFunction::Sum, &[NUMBER]), call(AggregateFunction::Max, &[TEXT])];
    calls.extend(["COUNT", "ARRAY_AGG"].map(|name| build::aggregate(name, vec![column(NUMBER)], true, None).unwrap()));
    let mut operator = build(shape, &calls, Phase::Whole, &environment(100, false));
    let (mut output, mut peak) = (Collected::default(), 0);
    for batch in 0..batches {
        let row = |at: i64| {
            let key = Value::Text(format!("{:08}", at / 10));
            vec![key.clone(), Value::Int(at), key, Value::Null, Value::Int(at)]
        };
        operator
            .process(chunk(&input(), &(batch * 100..batch * 100 + 100).map(row).collect::<Vec<_>>()), &mut output)
            .unwrap();
        peak = peak.max(operator.stats().state_bytes);
        operator.advance(batch * 100 + 98, &mut output).unwrap();
    }
    assert!(output.chunks.iter().map(|chunk| chunk.rows as i64).sum::<i64>() >= batches * 9);
    peak
}

#[test]
fn every_kind_of_window_holds_the_same_state_on_ten_times_the_input() {
    use WindowShape::*;
    let hop = Hop { slide: 50, size: 200 };
    for shape in [Tumble { size: 100 }, hop, Cumulate { step: 50, size: 200 }, Session { gap: 30 }, Count { rows: 5 }] {
        let (short, long) = (peak_state(shape, 20), peak_state(shape, 200));
        // A hash table that has lost many keys may double once, as its seed has it.
        assert!(short > 0 && long <= short + short / 4, "{shape:?} grew from {short} to {long} bytes");
    }
}
