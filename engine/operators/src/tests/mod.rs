//! Operators against naive models, over seeded random input.

mod aggregate;
mod expiry;
mod ordered;
mod rows;
mod snapshots;
mod specs;
mod stages;
mod time_joins;
mod window;
mod window_shapes;

use fuseline_expr::{
    AggregateCall, AggregateFunction, Chunk, Context, Expr, Field, Result, RowKind, TypeKind, Value, build,
};
use fuseline_plan::{JobSettings, Phase, Side};
use fuseline_state::checkpoint::{OperatorState, StateWriter, Storage, read_state};
use fuseline_state::{MemoryBudget, key_groups, owner_of};

use crate::groups::Grouping;
use crate::{Environment, Operator, Output};

type Row = Vec<Value>;

const KEY_GROUPS: u32 = 16;
const KEY: usize = 0;
const NUMBER: usize = 1;
const TEXT: usize = 2;
const FLAG: usize = 3;
const TIME: usize = 4;

fn fields(kinds: &[TypeKind]) -> Vec<Field> {
    kinds.iter().enumerate().map(|(at, kind)| Field::new(format!("c{at}"), kind.clone().nullable())).collect()
}

fn input() -> Vec<Field> {
    fields(&[TypeKind::STRING, TypeKind::BigInt, TypeKind::STRING, TypeKind::Boolean, TypeKind::Timestamp(3)])
}

fn column(at: usize) -> Expr {
    Expr::column(at, input()[at].ty.clone())
}

fn random_row(random: &mut fastrand::Rng, time: i64) -> Row {
    let mut text = || Value::Text("abcdefghi".repeat(random.usize(..5)));
    let (key, text) = (text(), text());
    let row = [key, Value::Int(random.i64(-4..5)), text, Value::Bool(random.bool())];
    row.into_iter()
        .map(|value| if random.u8(..6) == 0 { Value::Null } else { value })
        .chain([Value::Int(time)])
        .collect()
}

fn chunk(columns: &[Field], rows: &[Row]) -> Chunk {
    let array = |(at, field): (usize, &Field)| {
        Value::to_array(&rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>(), &field.ty)
    };
    Chunk::new(columns.iter().enumerate().map(array).collect(), rows.len())
}

fn environment(batch_size: usize, jit: bool) -> Environment {
    let settings = JobSettings { batch_size, jit, max_parallelism: KEY_GROUPS, ..JobSettings::default() };
    Environment { settings, context: Context::default(), budget: MemoryBudget::new(1 << 30) }
}

#[derive(Default)]
struct Collected {
    chunks: Vec<Chunk>,
    watermarks: Vec<i64>,
}

impl Output for Collected {
    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.chunks.push(chunk);
        Ok(())
    }

    fn watermark(&mut self, watermark: i64) -> Result<()> {
        self.watermarks.push(watermark);
        Ok(())
    }
}

impl Collected {
    fn changes(&self, columns: &[Field]) -> Vec<(RowKind, Row)> {
        let change = |chunk: &Chunk, row| {
            assert_eq!(chunk.columns.len(), columns.len());
            let values = chunk.columns.iter().zip(columns).map(|(array, field)| Value::at(array, row, &field.ty));
            (chunk.kind(row), values.collect())
        };
        self.chunks.iter().flat_map(|chunk| (0..chunk.rows).map(|row| change(chunk, row))).collect()
    }

    fn rows(&self, columns: &[Field]) -> Vec<Row> {
        self.changes(columns).into_iter().map(|(_, row)| row).collect()
    }
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_cached_key(|row| format!("{row:?}"));
    rows
}

/// The subtasks of an operator that is keyed by its first column.
struct Subtasks<'a> {
    build: &'a dyn Fn() -> Box<dyn Operator>,
    operators: Vec<Box<dyn Operator>>,
    late_before: u64,
    output: Collected,
    writers: Vec<StateWriter>,
    checkpoints: u64,
    folder: tempfile::TempDir,
}

impl<'a> Subtasks<'a> {
    fn new(build: &'a dyn Fn() -> Box<dyn Operator>) -> Self {
        let (writers, folder) = (vec![StateWriter::new("", 0, KEY_GROUPS, 1)], tempfile::tempdir().unwrap());
        Self {
            build,
            operators: vec![build()],
            late_before: 0,
            output: Collected::default(),
            writers,
            checkpoints: 0,
            folder,
        }
    }

    fn late_rows(&self) -> u64 {
        self.late_before + self.operators.iter().map(|operator| operator.stats().late_rows).sum::<u64>()
    }

    fn storage(&self) -> Storage {
        Storage::open(self.folder.path().to_str().unwrap()).unwrap()
    }

    fn checkpoint(&mut self) -> Vec<OperatorState> {
        let storage = self.storage();
        self.checkpoints += 1;
        let write = |(operator, writer): (&mut Box<dyn Operator>, &mut StateWriter)| {
            let snapshot = operator.snapshot(writer.wanted(storage.location())).unwrap();
            writer.write(&storage, self.checkpoints, snapshot).unwrap()
        };
        self.operators.iter_mut().zip(&mut self.writers).map(write).collect()
    }

    fn rescale(&mut self, parallelism: u32) {
        let (states, storage) = (self.checkpoint(), self.storage());
        self.writers = (0..parallelism).map(|subtask| StateWriter::new("", subtask, KEY_GROUPS, parallelism)).collect();
        self.late_before = self.late_rows();
        self.operators = (0..parallelism).map(|_| (self.build)()).collect();
        for (subtask, operator) in (0..).zip(&mut self.operators) {
            operator.restore(&read_state(&storage, &states, subtask, KEY_GROUPS, parallelism).unwrap()).unwrap();
        }
    }
}

impl Subtasks<'_> {
    fn deal(&mut self, side: Side, chunk: Chunk) -> Result<()> {
        let (mut groups, parallelism) = (Vec::new(), self.operators.len() as u32);
        key_groups(&chunk.columns[..1], chunk.rows, KEY_GROUPS, &mut groups);
        (0..).zip(&mut self.operators).try_for_each(|(subtask, operator)| {
            let owned = groups.iter().map(|group| Some(owner_of(*group, KEY_GROUPS, parallelism) == subtask));
            let owned = chunk.filter(&owned.collect())?;
            match side {
                Side::Left => operator.process(owned, &mut self.output),
                Side::Right => operator.process_right(owned, &mut self.output),
            }
        })
    }
}

impl Output for Subtasks<'_> {
    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.deal(Side::Left, chunk)
    }

    fn watermark(&mut self, watermark: i64) -> Result<()> {
        self.operators.iter_mut().try_for_each(|operator| operator.advance(watermark, &mut self.output))
    }
}

/// Feeds a chunk to subtasks, through a partial phase if there is one, and now and then takes a
/// checkpoint or rescales them, so that they are restored from chains of deltas.
fn feed(chunk: Chunk, partial: &mut Option<impl Operator>, subtasks: &mut Subtasks, random: &mut fastrand::Rng) {
    match partial {
        Some(partial) => partial.process(chunk, subtasks).unwrap(),
        None => subtasks.chunk(chunk).unwrap(),
    }
    if random.bool() {
        partial.iter_mut().for_each(|partial| partial.flush(subtasks).unwrap());
        if random.u8(..4) == 0 {
            subtasks.rescale(random.u32(1..4));
        } else {
            subtasks.checkpoint();
        }
    }
}

fn grouping<'a>(input: &'a [Field], calls: &'a [AggregateCall], phase: Phase, input_updates: bool) -> Grouping<'a> {
    let call_ids = calls.iter().map(|call| call.display(input).to_string()).collect();
    Grouping { input, keys: &[KEY], calls, call_ids, phase, input_updates }
}

fn call(function: AggregateFunction, arguments: &[usize]) -> AggregateCall {
    let arguments: Vec<_> = arguments.iter().copied().map(column).collect();
    let ty = if function == AggregateFunction::Count { TypeKind::BigInt.not_null() } else { arguments[0].ty.clone() };
    AggregateCall { function, arguments, distinct: false, filter: None, ty }
}

/// Every kind of call that suits the input and, if `split`, can be computed in two phases.
fn calls(input_updates: bool, split: bool) -> Vec<AggregateCall> {
    use AggregateFunction::*;
    let mut calls = vec![call(Count, &[]), call(Count, &[NUMBER, TEXT])];
    calls.extend([Count, Sum, Avg, Min, Max].map(|function| call(function, &[NUMBER])));
    calls.extend([call(Min, &[TEXT]), call(Max, &[TEXT]), call(Max, &[FLAG])]);
    let distinct: Vec<_> = calls[1..5].iter().map(|call| AggregateCall { distinct: true, ..call.clone() }).collect();
    calls.extend(distinct);
    calls.push(call(Sum0, &[NUMBER]));
    calls.extend(
        [false, true].map(|distinct| build::aggregate("VAR_POP", vec![column(NUMBER)], distinct, None).unwrap()),
    );
    if !input_updates {
        for name in ["FIRST_VALUE", "LAST_VALUE", "ARRAY_AGG"] {
            calls.extend(
                [false, true].map(|distinct| build::aggregate(name, vec![column(TEXT)], distinct, None).unwrap()),
            );
        }
        calls.dedup();
        calls.extend([call(FirstRow, &[TEXT]), call(MinBy, &[TIME, NUMBER]), call(MaxBy, &[TIME, NUMBER])]);
    }
    calls.extend(calls.clone().into_iter().map(|call| AggregateCall { filter: Some(column(FLAG)), ..call }));
    calls.retain(|call| !split || call.partial_types(input_updates).is_some());
    calls
}

fn result_fields(calls: &[AggregateCall]) -> Vec<Field> {
    let results = calls.iter().map(|call| Field::new("result", call.ty.clone()));
    input().into_iter().take(1).chain(results).collect()
}

fn rank(value: &Value) -> Option<i64> {
    match value {
        Value::Int(number) => Some(*number),
        Value::Bool(flag) => Some(i64::from(*flag)),
        Value::Text(text) => Some(text.len() as i64),
        _ => None,
    }
}

/// A call's result over rows in their order of arrival.
fn naive(call: &AggregateCall, rows: &[&Row]) -> Value {
    use AggregateFunction::*;
    let mut seen: Vec<Row> = Vec::new();
    for row in rows.iter().filter(|row| call.filter.is_none() || row[FLAG] == Value::Bool(true)) {
        // A variance reads NUMBER through a cast.
        let arguments =
            call.arguments.iter().map(|argument| row[argument.as_column().unwrap_or(NUMBER)].clone()).collect();
        if !call.distinct || !seen.contains(&arguments) {
            seen.push(arguments);
        }
    }
    let complete = || seen.iter().filter(|arguments| !arguments.contains(&Value::Null));
    let (count, sum) = (complete().count() as i64, || complete().filter_map(|row| rank(&row[0])).sum::<i64>());
    let best = |sign: i64| seen.iter().min_by_key(|row| rank(row.last().unwrap()).map_or(i64::MAX, |rank| sign * rank));
    let winner = match call.function {
        Count => return Value::Int(count),
        Sum | Avg if count == 0 => None,
        Sum => return Value::Int(sum()),
        Avg => return Value::Int(sum() / count),
        FirstRow => seen.first(),
        FirstValue => complete().next(),
        LastValue => complete().next_back(),
        Sum0 => return Value::Int(sum()),
        ArrayAgg if seen.is_empty() => None,
        ArrayAgg => return Value::List(seen.concat()),
        VarPop if count == 0 => None,
        VarPop => {
            let squares: i64 = complete().filter_map(|row| rank(&row[0])).map(|value| value * value).sum();
            return Value::Int((count * squares - sum() * sum()) / (count * count));
        }
        Min | MinBy => best(1),
        Max | MaxBy => best(-1),
        other => panic!("no model of {other:?}"),
    };
    winner.map_or(Value::Null, |row| row[0].clone())
}

fn naive_groups(calls: &[AggregateCall], rows: &[&Row]) -> Vec<Row> {
    let mut keys = sorted(rows.iter().map(|row| vec![row[KEY].clone()]).collect());
    keys.dedup();
    for key in &mut keys {
        let members: Vec<_> = rows.iter().copied().filter(|row| row[KEY] == key[0]).collect();
        key.extend(calls.iter().map(|call| naive(call, &members)));
    }
    keys
}
