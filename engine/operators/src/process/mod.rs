//! Flow's `process` and `reduce`: the user's program, run for each row and each timer of a key.
//!
//! On event time, rows and timers of a key are taken strictly in the order of their times, a row
//! before a timer of the same time. A key whose state is as it started, and that has no timer, takes
//! no memory.

mod program;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use fuseline_expr::{Chunk, Evaluator, Expr, Fault, Field, Result, Value};
use fuseline_plan as plan;
use fuseline_state::{
    EncodedKeys, Expiry, Extent, KeyTable, Reservation, Snapshot, StateTable, decode_keys, heap_bytes,
};

use crate::turns::{WaitingRoom, by_number, numbered, times, turns};
use crate::{Environment, Operator, OperatorStats, Output};
use program::{Effects, Program};

const TABLE: &str = "variables";
const TIMER: &str = "timer";
/// How often a timer that sets itself again may fire with no row and no watermark in between.
const MOST_FIRINGS: usize = 1_000_000;

pub struct Process {
    /// The keys, the columns that the program reads and, last, any event time.
    reads: Vec<Evaluator>,
    /// Absent on processing time.
    room: Option<WaitingRoom>,
    on_row: Program,
    on_timer: Program,
    state_types: Vec<DataType>,
    initial: Box<[u8]>,
    keys: KeyTable,
    held: Vec<Held>,
    held_bytes: usize,
    timers: BTreeSet<(i64, u32)>,
    expiry: Expiry,
    /// Emitted rows, each with the time and the position that put it in order.
    emitted: Vec<Chunk>,
    order: Vec<(i64, u32)>,
    batch_size: usize,
    reservation: Reservation,
}

#[derive(Clone, Default)]
struct Held {
    /// Encoded as keys are; `None` while they are as they started.
    variables: Option<Box<[u8]>>,
    timer: Option<i64>,
}

/// A row or a timer: its key, its time, and its position among others of that time.
#[derive(Clone, Copy)]
struct Event {
    key: u32,
    time: i64,
    position: u32,
}

impl Process {
    pub fn new(plan: &plan::Process, input: &[Field], environment: &Environment) -> Result<Self> {
        let columns = plan.columns.iter().chain(&plan.time).map(|at| Expr::column(*at, input[*at].ty.clone()));
        let reads: Vec<Expr> = plan.keys.iter().cloned().chain(columns).collect();
        let types: Vec<DataType> = reads.iter().map(|read| read.ty.arrow()).collect();
        let initial = |(variable, value): &(Field, Value)| Value::to_array(std::slice::from_ref(value), &variable.ty);
        Ok(Self {
            reads: reads.iter().map(|read| Evaluator::new(read, &environment.context)).collect::<Result<_>>()?,
            room: plan.time.map(|_| WaitingRoom::new(types, plan.keys.len(), reads.len() - 1, Vec::new())),
            on_row: Program::new(&plan.on_row, &environment.context)?,
            on_timer: Program::new(&plan.on_timer, &environment.context)?,
            state_types: plan.state.iter().map(|(variable, _)| variable.ty.arrow()).collect(),
            initial: EncodedKeys::new(&plan.state.iter().map(initial).collect::<Vec<_>>(), 1).get(0).into(),
            keys: KeyTable::new(&plan.keys.iter().map(|key| key.ty.clone()).collect::<Vec<_>>()),
            held: Vec::new(),
            held_bytes: 0,
            timers: BTreeSet::new(),
            expiry: Expiry::new(environment.settings.state_ttl_ms),
            emitted: Vec::new(),
            order: Vec::new(),
            batch_size: environment.batch_size(),
            reservation: environment.budget.reserve(),
        })
    }

    fn intern(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut keys = Vec::new();
        self.keys.intern(columns, rows, None, &mut keys)?;
        self.held.resize(self.keys.id_limit(), Held::default());
        Ok(keys)
    }

    fn take_rows(&mut self, rows: &Chunk, times: &[i64], output: &mut dyn Output) -> Result<()> {
        let (key_columns, columns) = rows.columns.split_at(self.keys.types().len());
        let keys = self.intern(key_columns, rows.rows)?;
        for turn in turns(&keys) {
            let events: Vec<Event> = turn
                .iter()
                .map(|&position| Event { key: keys[position as usize], time: times[position as usize], position })
                .collect();
            self.fire_before(&events, true, output)?;
            let frame = take_arrays(columns, &UInt32Array::from(turn), None)?;
            self.run(|process| &mut process.on_row, &events, frame)?;
        }
        self.emit(output)?;
        self.forget_idle(keys.into_iter())
    }

    /// Fires each key's timer if it is set before the event's time and, if `again`, for as long as it is.
    fn fire_before(&mut self, events: &[Event], again: bool, output: &mut dyn Output) -> Result<()> {
        let mut due = events.to_vec();
        for _ in 0..MOST_FIRINGS {
            due.retain(|event| self.held[event.key as usize].timer.is_some_and(|timer| timer < event.time));
            if due.is_empty() {
                return Ok(());
            }
            let firings: Vec<Event> = due
                .iter()
                .filter_map(|event| Some(Event { time: self.set_timer(event.key, None)?, ..*event }))
                .collect();
            let mut frame = self.keys.columns(&firings.iter().map(|firing| firing.key).collect::<Vec<_>>())?;
            frame.push(Arc::new(Int64Array::from_iter_values(firings.iter().map(|firing| firing.time))));
            self.run(|process| &mut process.on_timer, &firings, frame)?;
            due.retain(|_| again);
            if self.order.len() > 16 * self.batch_size {
                self.emit(output)?;
            }
        }
        let fault = Fault::input(format!("a timer has set itself again {MOST_FIRINGS} times with no row in between"));
        Err(fault.advise("lengthen its delay, or set it again only under a `when`"))
    }

    /// At the end of time a timer fires once, or one that sets itself again would never stop.
    fn fire_until(&mut self, now: i64, output: &mut dyn Output) -> Result<()> {
        let due: Vec<u32> = self.timers.range(..=(now, u32::MAX)).map(|(_, key)| *key).collect();
        self.keys.touch(&due);
        for keys in due.chunks(self.batch_size) {
            let events: Vec<Event> =
                keys.iter().map(|&key| Event { key, time: now.saturating_add(1), position: u32::MAX }).collect();
            self.fire_before(&events, now < i64::MAX, output)?;
            self.emit(output)?;
        }
        if now == i64::MAX {
            due.iter().for_each(|key| _ = self.set_timer(*key, None));
        }
        self.forget_idle(due.into_iter())
    }

    /// Runs a program for events of different keys. `columns` follow the state in what it reads.
    fn run(&mut self, program: fn(&mut Self) -> &mut Program, events: &[Event], columns: Vec<ArrayRef>) -> Result<()> {
        let keys: Vec<u32> = events.iter().map(|event| event.key).collect();
        let mut frame = Chunk::new(
            [variables(&self.held, &self.initial, &self.state_types, &keys)?, columns].concat(),
            events.len(),
        );
        let mut effects = Effects::default();
        program(self).run(&mut frame, &(0..events.len() as u32).collect::<Vec<_>>(), &mut effects)?;
        self.expiry.touch(&keys);
        self.hold(&keys, &frame.columns[..self.state_types.len()]);
        for (place, delay) in effects.timers {
            let Event { key, time, .. } = events[place as usize];
            self.set_timer(key, delay.map(|delay| time.saturating_add(delay)));
        }
        for (rows, places) in effects.emitted {
            self.order
                .extend(places.iter().map(|place| events[*place as usize]).map(|event| (event.time, event.position)));
            self.emitted.push(rows);
        }
        Ok(())
    }

    fn hold(&mut self, keys: &[u32], variables: &[ArrayRef]) {
        for (key, encoded) in keys.iter().zip(EncodedKeys::new(variables, keys.len()).iter()) {
            let new = (*encoded != *self.initial).then(|| Box::from(encoded));
            self.held_bytes += new.as_deref().map_or(0, <[u8]>::len);
            self.held_bytes -=
                std::mem::replace(&mut self.held[*key as usize].variables, new).map_or(0, |old| old.len());
        }
    }

    /// Returns the time that it was set to before.
    fn set_timer(&mut self, key: u32, time: Option<i64>) -> Option<i64> {
        let before = std::mem::replace(&mut self.held[key as usize].timer, time);
        before.map(|before| self.timers.remove(&(before, key)));
        self.timers.extend(time.map(|time| (time, key)));
        before
    }

    /// Turns have shuffled the keys, so the rows are put back in the order of what caused them.
    fn emit(&mut self, output: &mut dyn Output) -> Result<()> {
        let (rows, order) = (Chunk::concat(&std::mem::take(&mut self.emitted))?, std::mem::take(&mut self.order));
        let mut sorted: Vec<u32> = (0..rows.rows as u32).collect();
        sorted.sort_by_key(|row| order[*row as usize]);
        sorted
            .chunks(self.batch_size)
            .try_for_each(|piece| output.chunk(rows.take(&UInt32Array::from(piece.to_vec()))?))
    }

    fn forget_idle(&mut self, keys: impl Iterator<Item = u32>) -> Result<()> {
        let is_idle = |held: &Held| held.variables.is_none() && held.timer.is_none();
        for key in keys.filter(|key| is_idle(&self.held[*key as usize])) {
            self.keys.remove(key);
            self.expiry.forget(key);
        }
        let (waiting, timers) =
            (self.room.as_ref().map_or(0, WaitingRoom::bytes), 2 * self.timers.len() * size_of::<(i64, u32)>());
        let variables = heap_bytes(&self.held) + self.held_bytes;
        self.reservation.resize(waiting + timers + self.keys.bytes() + variables + self.expiry.bytes())
    }

    /// A key whose timer is set keeps its variables, which the timer is to read.
    fn expire(&mut self, now_ms: i64) -> Result<()> {
        let (waiting, expired): (Vec<u32>, Vec<u32>) =
            self.expiry.expired(now_ms).into_iter().partition(|key| self.held[*key as usize].timer.is_some());
        self.expiry.touch(&waiting);
        for key in &expired {
            self.held_bytes -= self.held[*key as usize].variables.take().map_or(0, |variables| variables.len());
        }
        self.forget_idle(expired.into_iter())
    }
}

impl Operator for Process {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let rows = chunk.with_columns(self.reads.iter_mut().map(|read| read.evaluate(&chunk)).collect::<Result<_>>()?);
        let Some(room) = &mut self.room else {
            return self.take_rows(&rows, &vec![crate::clock::now(); rows.rows], output);
        };
        room.admit(&rows)?;
        self.forget_idle(std::iter::empty())
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if let Some(room) = &mut self.room {
            room.watermark = room.watermark.max(watermark);
            while let Some(rows) = self.room.as_mut().map_or(Ok(None), |room| room.release(self.batch_size))? {
                self.take_rows(&rows, times(&rows.columns[self.reads.len() - 1]), output)?;
            }
            self.fire_until(watermark, output)?;
        }
        output.watermark(watermark)
    }

    fn deadline(&self) -> Option<i64> {
        let timer = self.timers.first().filter(|_| self.room.is_none()).map(|(time, _)| *time);
        timer.into_iter().chain(self.expiry.deadline()).min()
    }

    fn tick(&mut self, now_ms: i64, output: &mut dyn Output) -> Result<()> {
        if self.expiry.deadline().is_some_and(|due| due <= now_ms) {
            self.expire(now_ms)?;
        }
        if self.room.is_none() { self.fire_until(now_ms, output) } else { Ok(()) }
    }

    fn awaited(&self) -> Option<i64> {
        self.room.as_ref()?.earliest()
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats {
            late_rows: self.room.as_ref().map_or(0, |room| room.late_rows),
            state_bytes: self.reservation.bytes(),
        }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let mut snapshot = self.keys.snapshot(TABLE, wanted, self.keys.types().len(), &|keys| {
            let timers: ArrayRef =
                Arc::new(Int64Array::from_iter(keys.iter().map(|key| self.held[*key as usize].timer)));
            let variables = variables(&self.held, &self.initial, &self.state_types, keys)?;
            Ok([
                vec![(TIMER.into(), timers)],
                numbered("variable", variables),
                self.expiry.column(keys).into_iter().collect(),
            ]
            .concat())
        })?;
        if let Some(room) = &mut self.room {
            snapshot.tables.extend(room.snapshot(snapshot.extent)?);
            snapshot.live_rows += room.len() as u64;
        }
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.room.iter_mut().try_for_each(|room| room.restore(tables))?;
        for table in tables.iter().filter(|table| table.name == TABLE) {
            table.check_keys(self.keys.types())?;
            let (keys, timers) = (self.intern(&table.keys, table.rows)?, table.required(TIMER, &DataType::Int64)?);
            self.expiry.restore(table, &keys)?;
            self.hold(&keys, &by_number(table, "variable", &self.state_types)?);
            keys.iter()
                .enumerate()
                .for_each(|(row, key)| _ = self.set_timer(*key, timers.is_valid(row).then(|| times(timers)[row])));
        }
        self.forget_idle(std::iter::empty())
    }
}

fn variables(held: &[Held], initial: &[u8], types: &[DataType], keys: &[u32]) -> Result<Vec<ArrayRef>> {
    decode_keys(keys.iter().map(|key| held[*key as usize].variables.as_deref().unwrap_or(initial)).collect(), types)
}
