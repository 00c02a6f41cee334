//! MATCH_RECOGNIZE: finds runs of consecutive rows that fit a pattern.
//!
//! Every row may begin a match, and is offered to all that are under way for its key. A key has
//! state only while it has such matches, or complete ones that wait for them.

mod saved;
mod search;
mod stepper;

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use fuseline_expr::{Chunk, Fault, Field, Result, Type, Value};
use fuseline_jit::{Options, Pipeline};
use fuseline_plan::{self as plan, Compilation};
use fuseline_state::{EncodedKeys, Extent, KeyTable, Reservation, Snapshot, StateTable, decode_keys, heap_bytes};

use crate::turns::{WaitingRoom, times, turns};
use crate::{Environment, Operator, OperatorStats, Output};
use search::{Match, Search};
use stepper::{Offer, Stepper};

/// Each row costs a step for each of these, so a pattern that never settles would take quadratic time.
const MOST_MATCHES: usize = 10_000;

pub struct Pattern {
    plan: plan::Pattern,
    /// Absent on processing time.
    room: Option<WaitingRoom>,
    stepper: Stepper,
    initial_registers: Box<[u8]>,
    keys: KeyTable,
    searches: Vec<Search>,
    search_bytes: usize,
    /// With WITHIN: the time at which each key's oldest partial match began.
    oldest: BTreeSet<(i64, u32)>,
    /// Matches that are ready to be emitted, with their keys.
    found: Vec<(u32, Match)>,
    batch_size: usize,
    reservation: Reservation,
}

fn types_read(plan: &plan::Pattern, input: &[Field]) -> Vec<Type> {
    plan.columns.iter().map(|column| input[*column].ty.clone()).collect()
}

impl Pattern {
    pub fn new(plan: &plan::Pattern, input: &[Field], environment: &Environment) -> Result<Self> {
        let types = types_read(plan, input);
        let initial = |(register, value): &(Field, Value)| Value::to_array(std::slice::from_ref(value), &register.ty);
        Ok(Self {
            plan: plan.clone(),
            room: plan.time.map(|time| {
                WaitingRoom::new(types.iter().map(Type::arrow).collect(), plan.keys, time, plan.ties.clone())
            }),
            stepper: Stepper::new(plan, &types, &environment.options())?,
            initial_registers: EncodedKeys::new(&plan.registers.iter().map(initial).collect::<Vec<_>>(), 1)
                .get(0)
                .into(),
            keys: KeyTable::new(&types[..plan.keys]),
            searches: Vec::new(),
            search_bytes: 0,
            oldest: BTreeSet::new(),
            found: Vec::new(),
            batch_size: environment.batch_size(),
            reservation: environment.budget.reserve(),
        })
    }

    pub fn describe(plan: &plan::Pattern, input: &[Field], options: &Options, with_ir: bool) -> Compilation {
        let steps = plan.variables.iter().map(|variable| stepper::step(plan, &types_read(plan, input), variable));
        let loops: Vec<_> =
            steps.flat_map(|(types, calc)| Pipeline::describe(&types, &[&calc], options, with_ir)).collect();
        let ir = with_ir.then(|| loops.iter().filter_map(|each| each.ir.as_deref()).collect());
        let telling = loops.iter().find(|each| each.compiled).or(loops.first());
        Compilation { ir, ..telling.cloned().unwrap_or_default() }
    }

    fn search(&mut self, rows: &Chunk, times: &[i64], output: &mut dyn Output) -> Result<()> {
        let keys = self.intern(&rows.columns[..self.plan.keys], rows.rows)?;
        for turn in turns(&keys) {
            let mut offers = Vec::new();
            for &position in &turn {
                self.make_offers(keys[position as usize], position, times[position as usize], &mut offers)?;
            }
            let mut ways = self.stepper.offer(&self.plan, rows, &offers)?.into_iter().peekable();
            for position in turn {
                self.change(keys[position as usize], |search, plan| {
                    while let Some((_, way)) = ways.next_if(|(place, _)| offers[*place].position == position) {
                        search.add(way, plan);
                    }
                })?;
            }
        }
        self.emit(&keys, output)
    }

    fn intern(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut keys = Vec::new();
        self.keys.intern(columns, rows, None, &mut keys)?;
        self.searches.resize_with(self.keys.id_limit(), Search::default);
        Ok(keys)
    }

    /// Takes a key's partial matches out of its search, with a new one, to be offered a row.
    fn make_offers(&mut self, key: u32, position: u32, time: i64, offers: &mut Vec<Offer>) -> Result<()> {
        if let Some(within) = self.plan.within {
            self.change(key, |search, _| search.expire(time.saturating_sub(within)))?;
        }
        self.unlist(key);
        let search = &mut self.searches[key as usize];
        let number = search.next_row;
        search.next_row += 1;
        let fresh = Match::beginning(number, time, self.initial_registers.clone());
        offers.extend(search.partial.drain(..).chain([fresh]).map(|held| Offer { held, position, number }));
        self.list(key);
        Ok(())
    }

    /// Changes a key's search, and sets aside the matches that can then be emitted.
    fn change(&mut self, key: u32, change: impl FnOnce(&mut Search, &plan::Pattern)) -> Result<()> {
        self.unlist(key);
        let search = &mut self.searches[key as usize];
        change(search, &self.plan);
        while let Some(found) = search.next_to_emit(&self.plan)? {
            self.found.push((key, found));
        }
        if search.partial.len() + search.complete.len() > MOST_MATCHES {
            let fault = Fault::input(format!("one key has more than {MOST_MATCHES} matches of the pattern under way"));
            return Err(
                fault.advise("bound the pattern with WITHIN, or give its repeated variables conditions that end them")
            );
        }
        self.list(key);
        Ok(())
    }

    fn list(&mut self, key: u32) {
        self.search_bytes += self.searches[key as usize].bytes();
        self.oldest.extend(self.oldest_entry(key));
    }

    fn unlist(&mut self, key: u32) {
        self.search_bytes -= self.searches[key as usize].bytes();
        self.oldest_entry(key).map(|entry| self.oldest.remove(&entry));
    }

    fn oldest_entry(&self, key: u32) -> Option<(i64, u32)> {
        self.plan.within.and(self.searches[key as usize].partial.first()).map(|oldest| (oldest.start_time, key))
    }

    /// Gives up the matches that can no longer end in time.
    fn expire(&mut self, now: i64, output: &mut dyn Output) -> Result<()> {
        let Some(within) = self.plan.within else { return Ok(()) };
        let limit = now.saturating_sub(within);
        let keys: Vec<u32> = self.oldest.range(..=(limit, u32::MAX)).map(|(_, key)| *key).collect();
        keys.iter().try_for_each(|key| self.change(*key, |search, _| search.expire(limit)))?;
        self.emit(&keys, output)
    }

    /// Emits what was found, and then forgets those of the `touched` keys that have no match left.
    fn emit(&mut self, touched: &[u32], output: &mut dyn Output) -> Result<()> {
        for piece in std::mem::take(&mut self.found).chunks(self.batch_size) {
            let mut columns = self.keys.columns(&piece.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
            columns.extend(decode_keys(
                piece.iter().map(|(_, found)| &*found.registers).collect(),
                &self.stepper.register_types,
            )?);
            output.chunk(Chunk::new(columns, piece.len()))?;
        }
        for &key in touched {
            if self.searches[key as usize].is_idle() {
                self.searches[key as usize] = Search::default();
                self.keys.remove(key);
            }
        }
        self.charge()
    }

    fn charge(&mut self) -> Result<()> {
        let waiting = self.room.as_ref().map_or(0, WaitingRoom::bytes);
        self.reservation.resize(waiting + self.keys.bytes() + heap_bytes(&self.searches) + self.search_bytes)
    }
}

impl Operator for Pattern {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let rows = chunk.with_columns(self.plan.columns.iter().map(|column| chunk.columns[*column].clone()).collect());
        match &mut self.room {
            Some(room) => {
                room.admit(&rows)?;
                self.charge()
            }
            None => self.search(&rows, &vec![crate::clock::now(); rows.rows], output),
        }
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if let Some(time) = self.plan.time {
            self.room.iter_mut().for_each(|room| room.watermark = room.watermark.max(watermark));
            while let Some(rows) = self.room.as_mut().map_or(Ok(None), |room| room.release(self.batch_size))? {
                self.search(&rows, times(&rows.columns[time]), output)?;
            }
            self.expire(watermark, output)?;
        }
        output.watermark(watermark)
    }

    fn deadline(&self) -> Option<i64> {
        let (began, _) = self.oldest.first().filter(|_| self.room.is_none())?;
        Some(began.saturating_add(self.plan.within?))
    }

    fn tick(&mut self, now_ms: i64, output: &mut dyn Output) -> Result<()> {
        if self.room.is_none() { self.expire(now_ms, output) } else { Ok(()) }
    }

    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        self.expire(i64::MAX, output)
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

    fn snapshot(&mut self, _: Extent) -> Result<Snapshot> {
        self.save().map(Snapshot::full)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.load(tables)
    }
}
