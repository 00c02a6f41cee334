//! Offers a row to each of many matches at once, with one pass of a compiled loop for each variable.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Int32Type};
use fuseline_expr::{Chunk, Expr, Result, Type, TypeKind};
use fuseline_jit::{Options, Pipeline};
use fuseline_plan::{Appetite, Calc, Pattern, PatternVariable};
use fuseline_state::{EncodedKeys, decode_keys};

use super::search::Match;

/// A match, and the row that it is offered: its position in the chunk, and its number among the key's.
pub struct Offer {
    pub held: Match,
    pub position: u32,
    pub number: i64,
}

pub struct Stepper {
    /// For each variable: keeps the offers that it takes, and gives each one's place and new registers.
    loops: Vec<Pipeline>,
    pub register_types: Vec<DataType>,
}

/// What a variable's loop reads, and what it does.
pub fn step(pattern: &Pattern, columns: &[Type], variable: &PatternVariable) -> (Vec<Type>, Calc) {
    let registers = pattern.registers.iter().map(|(register, _)| register.ty.clone());
    let types: Vec<Type> = columns.iter().cloned().chain(registers).chain([TypeKind::Int.not_null()]).collect();
    let place = Expr::column(types.len() - 1, TypeKind::Int.not_null());
    (
        types,
        Calc {
            filter: variable.condition.clone(),
            projection: [place].into_iter().chain(variable.updates.iter().cloned()).collect(),
        },
    )
}

impl Stepper {
    pub fn new(pattern: &Pattern, columns: &[Type], options: &Options) -> Result<Self> {
        let steps = pattern.variables.iter().map(|variable| step(pattern, columns, variable));
        Ok(Self {
            loops: steps.map(|(types, calc)| Pipeline::new(&types, &[&calc], options)).collect::<Result<_>>()?,
            register_types: pattern.registers.iter().map(|(register, _)| register.ty.arrow()).collect(),
        })
    }

    /// Every way in which a match can take its row, with the offer's place, by place and then by preference.
    pub fn offer(&mut self, pattern: &Pattern, rows: &Chunk, offers: &[Offer]) -> Result<Vec<(usize, Match)>> {
        let mut arrived = vec![Vec::new(); pattern.variables.len() + 1];
        offers.iter().enumerate().for_each(|(place, offer)| arrived[offer.held.variable as usize].push(place));
        let mut ways = Vec::new();
        for (at, PatternVariable { repeat, .. }) in pattern.variables.iter().enumerate() {
            let here = std::mem::take(&mut arrived[at]);
            let taken = |place: &usize| {
                Some(&offers[*place].held).filter(|held| held.variable as usize == at).map_or(0, |held| held.taken)
            };
            let hungry: Vec<usize> =
                here.iter().copied().filter(|place| repeat.most.is_none_or(|most| taken(place) < most)).collect();
            let fed = self.feed(at, rows, offers, &hungry)?;
            let mut took = fed.iter().map(|(place, _)| *place).peekable();
            for place in here {
                let keeps_it = took.next_if_eq(&place).is_some() && repeat.appetite == Appetite::Greedy;
                arrived[at + 1].extend((taken(&place) >= repeat.least && !keeps_it).then_some(place));
            }
            let preference = if repeat.appetite == Appetite::Reluctant { usize::MAX - at } else { at };
            let extend = |(place, registers): (usize, _)| {
                (place, preference, offers[place].held.extended(at, offers[place].number, registers, pattern.skip))
            };
            ways.extend(fed.into_iter().map(extend));
        }
        ways.sort_unstable_by_key(|(place, preference, _)| (*place, *preference));
        Ok(ways.into_iter().map(|(place, _, way)| (place, way)).collect())
    }

    /// Those of the offers at `places` whose row meets a variable's condition, with their new registers.
    fn feed(
        &mut self,
        variable: usize,
        rows: &Chunk,
        offers: &[Offer],
        places: &[usize],
    ) -> Result<Vec<(usize, Box<[u8]>)>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let positions = UInt32Array::from_iter_values(places.iter().map(|place| offers[*place].position));
        let mut columns = take_arrays(&rows.columns, &positions, None)?;
        columns.extend(decode_keys(
            places.iter().map(|place| &*offers[*place].held.registers).collect(),
            &self.register_types,
        )?);
        columns.push(Arc::new(Int32Array::from_iter_values(0..places.len() as i32)));
        let fed = self.loops[variable].run(Chunk::new(columns, places.len()))?;
        if fed.rows == 0 {
            return Ok(Vec::new());
        }
        let kept = fed.columns[0].as_primitive::<Int32Type>().values().iter().map(|kept| places[*kept as usize]);
        Ok(kept.zip(EncodedKeys::new(&fed.columns[1..], fed.rows).iter().map(Box::from)).collect())
    }
}
