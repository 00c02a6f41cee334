use fuseline_expr::Zone;
use fuseline_plan::{self as plan, EventTime, Watermark, Window, WindowShape, WindowTime};

use super::*;
use crate::SplitClock;
use crate::window::{WindowAggregate, WindowAssign};

const HOUR: i64 = 3_600_000;

fn build(window: Window, time: WindowTime, grouping: &Grouping, environment: &Environment) -> WindowAggregate {
    let (keys, calls) = (grouping.keys.to_vec(), grouping.calls.to_vec());
    let plan = plan::WindowAggregate { window, time, instants: true, keys, calls, phase: grouping.phase };
    WindowAggregate::new(&plan, grouping, environment).unwrap()
}

pub fn with_bounds(columns: Vec<Field>) -> Vec<Field> {
    [columns, fields(&[const { TypeKind::Timestamp(3) }; 3])].concat()
}

pub fn bounds(start: i64, size: i64) -> [Value; 3] {
    [start, start + size, start + size - 1].map(Value::Int)
}

pub fn clock() -> SplitClock {
    let watermark = Watermark { column: TIME, expr: column(TIME) };
    SplitClock::new(&EventTime { computed: None, watermark }, &Context::default()).unwrap()
}

/// The rows of every window, and how many rows were late for all of theirs.
fn naive_windows(calls: &[AggregateCall], rows: &[Row], slide: i64, size: i64, offset: i64) -> (Vec<Row>, u64) {
    let time = |at: usize| rank(&rows[at][TIME]).unwrap();
    let (mut results, mut in_window, mut counted) = (Vec::new(), vec![false; rows.len()], vec![false; rows.len()]);
    for start in (-100..400).filter(|start| (start - offset) % slide == 0) {
        let mut members = Vec::new();
        for at in (0..rows.len()).filter(|at| (start..start + size).contains(&time(*at))) {
            in_window[at] = true;
            if (0..at).all(|earlier| time(earlier) < start + size - 1) {
                counted[at] = true;
                members.push(&rows[at]);
            }
        }
        results.extend(naive_groups(calls, &members).into_iter().map(|row| [row, bounds(start, size).into()].concat()));
    }
    (sorted(results), in_window.iter().zip(counted).filter(|(held, counted)| **held && !counted).count() as u64)
}

#[test]
fn windows_and_lateness_owe_nothing_to_batches_phases_or_rescaling() {
    for seed in 0..48 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (slide, offset, split, assigned) = (random.i64(1..9), random.i64(-9..9), seed & 1 == 1, seed & 6 == 6);
        let size = if seed % 3 == 0 { slide } else { random.i64(1..20) };
        let window = Window { shape: WindowShape::Hop { slide, size }, offset };
        let (calls, environment) = (calls(false, split), environment(random.usize(1..30), seed < 2));
        let (columns, time) = match assigned {
            true => (with_bounds(input()), WindowTime::Assigned { end: TIME + 2 }),
            false => (input(), WindowTime::Event(TIME)),
        };
        let phase = |phase| build(window, time, &grouping(&columns, &calls, phase, false), &environment);
        let last = || Box::new(phase(if split { Phase::Final } else { Phase::Whole })) as Box<dyn Operator>;
        let (mut partial, mut subtasks) = (split.then(|| phase(Phase::Partial)), Subtasks::new(&last));
        let assign = plan::WindowAssign { window, time: WindowTime::Event(TIME), keys: Vec::new() };
        let (mut assign, mut clock) = (WindowAssign::new(&assign, &input(), &environment).unwrap(), clock());

        let times: Vec<_> = (0..60).map(|at| at + at / 40 * 100 - random.i64(0..15)).collect();
        let rows: Vec<_> = times.into_iter().map(|time| random_row(&mut random, time)).collect();
        for batch in rows.chunks(environment.batch_size()) {
            let (stamped, mut pieces) = (clock.stamp(chunk(&input(), batch)).unwrap(), Collected::default());
            if assigned { assign.process(stamped, &mut pieces) } else { pieces.chunk(stamped) }.unwrap();
            pieces.chunks.into_iter().for_each(|chunk| feed(chunk, &mut partial, &mut subtasks, &mut random));
            partial.iter_mut().for_each(|partial| partial.advance(clock.watermark(), &mut subtasks).unwrap());
            subtasks.watermark(clock.watermark()).unwrap();
        }
        partial.iter_mut().for_each(|partial| partial.finish(&mut subtasks).unwrap());
        subtasks.watermark(i64::MAX).unwrap();

        let (expected, late) = naive_windows(&calls, &rows, slide, size, offset);
        assert_eq!(sorted(subtasks.output.rows(&with_bounds(result_fields(&calls)))), expected, "seed {seed}");
        assert!(assigned || subtasks.late_rows() + partial.map_or(0, |partial| partial.stats().late_rows) == late);
        assert!(subtasks.output.chunks.iter().all(|chunk| chunk.rows <= environment.batch_size()));
    }
}

fn counter(shape: WindowShape, time: WindowTime, zone: &str) -> WindowAggregate {
    let environment = Environment { context: Context { zone: Zone::parse(zone).unwrap() }, ..environment(64, false) };
    let calls = [call(AggregateFunction::Count, &[])];
    build(Window { shape, offset: 0 }, time, &grouping(&input(), &calls, Phase::Whole, false), &environment)
}

fn at(time: i64) -> Chunk {
    chunk(&input(), &[vec![Value::Null, Value::Null, Value::Null, Value::Null, Value::Int(time)]])
}

fn counts(output: &Collected) -> Vec<i64> {
    let rows = output.rows(&with_bounds(fields(&[TypeKind::STRING, TypeKind::BigInt])));
    rows.iter().filter_map(|row| rank(&row[1])).collect()
}

#[test]
fn an_hour_that_the_clocks_repeat_stays_open_for_its_second_pass() {
    // 01:00 on 3 November 2024, for the first time.
    let one = 1_730_610_000_000;
    let mut operator = counter(WindowShape::Tumble { size: HOUR / 2 }, WindowTime::Event(TIME), "America/New_York");
    let mut output = Collected::default();
    for time in (-2..9).map(|quarter| one + quarter * HOUR / 4) {
        operator.process(at(time), &mut output).unwrap();
        operator.advance(time, &mut output).unwrap();
    }
    assert_eq!((counts(&output), operator.stats().late_rows), (vec![2, 4, 4], 0));
}

#[test]
fn closed_windows_free_their_state_and_empty_time_costs_nothing() {
    let mut operator = counter(WindowShape::Hop { slide: 1, size: 3 }, WindowTime::Event(TIME), "UTC");
    let (mut output, mut sizes) = (Collected::default(), Vec::new());
    for time in (0..100).map(|step| step << 40) {
        operator.process(at(time), &mut output).unwrap();
        operator.advance(time, &mut output).unwrap();
        sizes.push(operator.stats().state_bytes);
    }
    assert_eq!((counts(&output).len(), sizes[99]), (298, sizes[9]));
    assert!(operator.process(at(i64::MAX), &mut output).unwrap_err().message.contains("no window can hold"));
}

#[test]
fn processing_time_closes_by_the_clock_and_at_the_end() {
    let mut operator = counter(WindowShape::Tumble { size: HOUR }, WindowTime::Processing, "Asia/Kolkata");
    let mut output = Collected::default();
    operator.process(at(0), &mut output).unwrap();
    let deadline = operator.deadline().unwrap();
    operator.tick(deadline - 1, &mut output).unwrap();
    assert_eq!((deadline % HOUR, output.chunks.len()), (HOUR / 2, 0));
    operator.tick(deadline, &mut output).unwrap();
    operator.process(at(0), &mut output).unwrap();
    operator.finish(&mut output).unwrap();
    assert_eq!(counts(&output), [1, 1]);
}

#[test]
fn a_chunk_carries_watermarks_only_if_a_row_is_behind() {
    let mut clock = clock();
    let mut met = |times: [i64; 2]| clock.stamp(Chunk::concat(&times.map(at)).unwrap()).unwrap().watermarks;
    assert_eq!(met([1, 3]), None);
    assert_eq!(met([5, 5]), Some(vec![3, 5].into()));
    assert_eq!(
        clock.stamp(chunk(&input(), &[vec![Value::Null; 5]])).unwrap_err().message,
        "a row's event time is NULL"
    );
}
