//! State with a time to live, and the operator that keeps one row for each key.

use fuseline_plan::{
    self as plan, Clock, Frame, Over, OverCall, Ranking, RollingFunction, Timing, Top, UpsertRule, Work,
};
use fuseline_state::Extent;

use super::*;
use crate::aggregate::Aggregate;
use crate::rolling::Rolling;
use crate::upsert::Upsert;

const TTL_MS: i64 = 3_600_000;

fn with_ttl() -> Vec<Box<dyn Operator>> {
    let mut environment = environment(64, false);
    environment.settings.state_ttl_ms = Some(TTL_MS);
    let (input, calls) = (input(), calls(true, false));
    let rolling = plan::Rolling { keys: vec![column(KEY)], function: RollingFunction::Sum, column: NUMBER };
    let names = input.iter().map(|column| column.name.clone()).collect();
    let top = Work::Top(Top { ranking: Ranking::RowNumber, first: 1, last: 1, shows_rank: false, is_limit: false });
    let count = OverCall::Aggregate(call(AggregateFunction::Count, &[]));
    let over = Work::Over(Over { frame: Frame::default(), calls: vec![count] });
    let ordered = |timing, work: &Work| {
        let plan = plan::Ordered {
            keys: vec![KEY],
            order: Vec::new(),
            clock: Some(Clock::Processing { descending: false }),
            window: None,
            work: work.clone(),
            timing,
            input_updates: timing == Timing::Updating,
            every_version: false,
        };
        let ids = (0..input.len() + plan.added_columns()).map(|at| at.to_string()).collect();
        crate::ordered::build(&plan, &input, ids, &environment).unwrap()
    };
    vec![
        ordered(Timing::Arrival, &top),
        ordered(Timing::Arrival, &over),
        ordered(Timing::Updating, &top),
        ordered(Timing::Updating, &over),
        Box::new(Aggregate::new(&grouping(&input, &calls, Phase::Whole, true), &environment).unwrap()),
        Box::new(Rolling::new(&rolling, &input, names, &environment).unwrap()),
        Box::new(Upsert::new(&plan::Upsert { keys: vec![KEY], rule: UpsertRule::Newest }, &input, &environment)),
    ]
}

fn new_keys(batch: i64) -> Chunk {
    let text = |key: i64| Value::Text(format!("{:08}", batch * 50 + key));
    let row = |key| vec![text(key), Value::Int(key), text(key), Value::Bool(true), Value::Int(0)];
    chunk(&input(), &(0..50).map(row).collect::<Vec<_>>())
}

#[test]
fn state_with_a_time_to_live_is_no_larger_on_ten_times_the_input() {
    for mut operator in with_ttl() {
        let mut peak_over = |batches: std::ops::Range<i64>| {
            let size = |batch| {
                operator.process(new_keys(batch), &mut Collected::default()).unwrap();
                let bytes = operator.stats().state_bytes;
                operator.tick(crate::clock::now() + TTL_MS, &mut Collected::default()).unwrap();
                bytes
            };
            batches.map(size).max().unwrap()
        };
        let (short, long) = (peak_over(0..10), peak_over(10..110));
        assert!(long <= short + short / 4, "{short} bytes became {long}");
    }
}

#[test]
fn a_restore_keeps_the_time_that_is_left_and_a_delta_removes_what_has_expired() {
    for (mut saved, mut restored) in with_ttl().into_iter().zip(with_ttl()) {
        saved.process(new_keys(0), &mut Collected::default()).unwrap();
        let due = saved.deadline().unwrap();
        restored.restore(&saved.snapshot(Extent::Full).unwrap().tables).unwrap();
        assert_eq!(restored.deadline(), Some(due));
        for (now, is_empty) in [(due - 1, false), (crate::clock::now() + TTL_MS, true)] {
            restored.tick(now, &mut Collected::default()).unwrap();
            assert_eq!(restored.snapshot(Extent::Changes).unwrap().live_rows == 0, is_empty);
        }
    }
}

#[test]
fn an_upsert_shows_the_newest_row_of_each_key_through_rescaling() {
    for (seed, rule) in (0..8).zip([UpsertRule::Replace, UpsertRule::Newest].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let plan = plan::Upsert { keys: vec![KEY], rule };
        let build = || Box::new(Upsert::new(&plan, &input(), &environment(8, false))) as Box<dyn Operator>;
        let (mut subtasks, mut held) = (Subtasks::new(&build), Vec::<Row>::new());
        let pool: Vec<Row> = (0..25).map(|_| random_row(&mut random, 0)).collect();
        for _ in 0..30 {
            let (rows, kinds): (Vec<Row>, Vec<u8>) =
                (0..9).map(|_| (pool[random.usize(..25)].clone(), random.u8(..4))).unzip();
            for (row, kind) in rows.iter().zip(kinds.iter().copied().map(RowKind::from_byte)) {
                if rule == UpsertRule::Replace && kind != RowKind::UpdateBefore {
                    held.retain(|other| other[KEY] != row[KEY]);
                } else if rule == UpsertRule::Newest && kind.retracts() {
                    held.iter().position(|other| other == row).map(|at| held.remove(at));
                }
                held.extend((!kind.retracts()).then(|| row.clone()));
            }
            let changes = Chunk { kinds: Some(kinds.into()), ..chunk(&input(), &rows) };
            feed(changes, &mut None::<Upsert>, &mut subtasks, &mut random);
        }
        let mut table: Vec<Row> = Vec::new();
        for (kind, row) in subtasks.output.changes(&input()) {
            match kind.retracts() {
                true => _ = table.remove(table.iter().position(|other| *other == row).unwrap()),
                false => table.push(row),
            }
        }
        let newest =
            held.iter().enumerate().filter(|(at, row)| held[at + 1..].iter().all(|later| later[KEY] != row[KEY]));
        assert_eq!(sorted(table), sorted(newest.map(|(_, row)| row.clone()).collect()), "seed {seed}");
    }
}
