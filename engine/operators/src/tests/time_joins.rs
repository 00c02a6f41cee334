//! Interval, window and temporal joins, over inputs that interleave at random and have late rows.

use fuseline_expr::{CompareOp, Expr, Field, Value, build};
use fuseline_plan::{Interval, Join, JoinKey, JoinKind, JoinTime, Side};

use super::{Collected, KEY, NUMBER, Row, Subtasks, TIME, chunk, column, environment, input, random_row, sorted};
use crate::join::TimedJoin;
use crate::{Operator, Output};

const WIDTH: usize = TIME + 1;
const WINDOW: JoinTime = JoinTime::Window { ends: [TIME; 2], instants: false };
const TEMPORAL: JoinTime = JoinTime::Temporal { times: [TIME; 2] };

fn interval(lower: i64, upper: i64) -> JoinTime {
    JoinTime::Interval(Interval { times: Some([TIME; 2]), lower, upper, kept: None })
}

/// On equal keys, and a left number that is not above the right's.
fn plan(kind: JoinKind, time: JoinTime) -> Join {
    let right = Expr::column(WIDTH + NUMBER, column(NUMBER).ty);
    let condition = build::compare(CompareOp::LessOrEqual, column(NUMBER), right).unwrap();
    let keys = vec![JoinKey { columns: [KEY; 2], nulls_match: false }];
    Join { keys, time: Some(time), ..Join::new(kind, Some(condition), [WIDTH; 2]) }
}

fn operator(plan: &Join) -> Box<dyn Operator> {
    Box::new(TimedJoin::new(plan, [&input(), &input()], &environment(7, false)).unwrap())
}

struct Event {
    row: Row,
    time: i64,
    /// The watermark of its own input when it came.
    met: i64,
}

/// Rows that are at most `disorder` behind the latest, under a watermark that is `delay` behind it.
fn events(random: &mut fastrand::Rng, time: &JoinTime, disorder: i64, delay: i64) -> Vec<Event> {
    let event = |now: i64| {
        let at = now - random.i64(0..=disorder);
        let at = if *time == WINDOW { at - at.rem_euclid(100) + 100 } else { at };
        Event { row: random_row(random, at), time: at, met: now - delay }
    };
    (0..300).map(event).collect()
}

fn naive(plan: &Join, [left, right]: &[Vec<Event>; 2]) -> Vec<Row> {
    let time = plan.time.as_ref().unwrap();
    let counts = |event: &&Event| *time != WINDOW || event.time - 1 > event.met;
    let (left, right): (Vec<_>, Vec<_>) = (left.iter().filter(counts).collect(), right.iter().filter(counts).collect());
    let matches = |a: &Event, b: &Event| {
        let passes = matches!((&a.row[NUMBER], &b.row[NUMBER]), (Value::Int(a), Value::Int(b)) if a <= b);
        let in_time = || match time {
            JoinTime::Interval(Interval { lower, upper, .. }) => {
                (*lower..=*upper).contains(&(b.time - a.time)) && a.time + upper >= b.met && b.time - lower >= a.met
            }
            JoinTime::Window { .. } => a.time == b.time,
            _ => {
                let known = right.iter().filter(|it| it.row[KEY] == a.row[KEY] && it.time <= a.time.max(a.met));
                b.time <= a.time && known.max_by_key(|it| it.time).is_some_and(|valid| std::ptr::eq(*valid, b))
            }
        };
        passes && !a.row[KEY].is_null() && a.row[KEY] == b.row[KEY] && in_time()
    };
    let (nulls, mut rows) = (vec![Value::Null; WIDTH], Vec::new());
    for a in &left {
        let partners: Vec<_> = right.iter().filter(|b| matches(a, b)).collect();
        match (plan.kind, partners.is_empty()) {
            (JoinKind::Semi, false) | (JoinKind::Anti, true) => rows.push(a.row.clone()),
            (JoinKind::Semi | JoinKind::Anti, _) => {}
            (JoinKind::Left | JoinKind::Full, true) => rows.push([&a.row[..], &nulls].concat()),
            _ => rows.extend(partners.iter().map(|b| [&a.row[..], &b.row].concat())),
        }
    }
    let is_padded = |b: &&&Event| plan.kind.keeps_unmatched(Side::Right) && !left.iter().any(|a| matches(a, b));
    rows.extend(right.iter().filter(is_padded).map(|b| [&nulls[..], &b.row].concat()));
    sorted(rows)
}

fn run(plan: &Join, sides: &[Vec<Event>; 2], random: &mut fastrand::Rng) -> Vec<Row> {
    let build = || operator(plan);
    let (mut subtasks, mut rest) = (Subtasks::new(&build), [&sides[0][..], &sides[1]]);
    while rest.iter().any(|events| !events.is_empty()) {
        let side = random.usize(..2);
        let batch = rest[side].split_off(..random.usize(1..40).min(rest[side].len())).unwrap();
        let mut rows = chunk(&input(), &batch.iter().map(|event| event.row.clone()).collect::<Vec<_>>());
        rows.watermarks = Some(batch.iter().map(|event| event.met).collect());
        subtasks.deal(Side::BOTH[side], rows).unwrap();
        let [left, right] = rest.map(|events| events.first().map_or(i64::MAX, |next| next.met));
        subtasks.watermark(left.min(right)).unwrap();
        match random.u8(..10) {
            0 => subtasks.rescale(random.u32(1..4)),
            1..4 => drop(subtasks.checkpoint()),
            _ => {}
        }
    }
    let columns: Vec<Field> = plan.emit.iter().map(|at| input()[at % WIDTH].clone()).collect();
    sorted(subtasks.output.rows(&columns))
}

#[test]
fn time_joins_agree_with_a_naive_join_through_checkpoints_and_rescaling() {
    use JoinKind::{Anti, Full, Inner, Left, Right, Semi};
    let intervals = [(Inner, -5, 20), (Left, 3, 9), (Right, -150, -2), (Full, 0, 0), (Full, -30, 120)];
    let plans = (intervals.map(|(kind, lower, upper)| plan(kind, interval(lower, upper))).into_iter())
        .chain([Inner, Full, Semi, Anti].map(|kind| plan(kind, WINDOW)))
        .chain([Inner, Left].map(|kind| plan(kind, TEMPORAL)));
    for (seed, plan) in (0..).zip(plans) {
        let (mut random, time) = (fastrand::Rng::with_seed(seed), plan.time.as_ref().unwrap());
        // A late version counts from when it arrives, so that no model could tell its effect.
        let right_delay = if plan.is_temporal() { 150 } else { 10 };
        let sides = [events(&mut random, time, 25, 10), events(&mut random, time, 25, right_delay)];
        let expected = naive(&plan, &sides);
        assert!(!expected.is_empty());
        assert_eq!(run(&plan, &sides, &mut random), expected, "{:?} {time:?}", plan.kind);
    }
}

/// The most state that a join holds over so many steps of time. Only a versioned table's keys recur.
fn peak_state(plan: &Join, steps: i64) -> u64 {
    let (mut operator, mut peak) = (operator(plan), 0);
    for step in 0..steps {
        let row = |at: i64| {
            let key = Value::Text(format!("{:06}", if plan.is_temporal() { at } else { step * 20 + at }));
            vec![key, Value::Int(0), Value::Null, Value::Null, Value::Int(step * 10 + 10)]
        };
        let (rows, output) = (chunk(&input(), &(0..20).map(row).collect::<Vec<_>>()), &mut Collected::default());
        operator.process(rows.clone(), output).unwrap();
        operator.process_right(rows, output).unwrap();
        peak = peak.max(operator.stats().state_bytes);
        operator.advance(step * 10 - 30, output).unwrap();
    }
    peak
}

#[test]
fn time_joins_hold_the_same_state_on_ten_times_the_input() {
    for time in [interval(-20, 40), WINDOW, TEMPORAL] {
        let plan = plan(JoinKind::Left, time);
        let (short, long) = (peak_state(&plan, 100), peak_state(&plan, 1_000));
        assert!(short > 0 && long <= short + short / 10, "{:?}: {short} bytes, then {long}", plan.time);
    }
}
