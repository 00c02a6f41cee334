//! A pattern's state as tables: the rows that wait, and one row for each match.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use fuseline_expr::{Fault, Result};
use fuseline_state::{EncodedKeys, Extent, StateTable, decode_keys};

use super::Pattern;
use super::search::Match;
use crate::turns::{by_number, numbered, times};

/// Keyed by the pattern's key and the match's place among that key's. The registers follow these values.
const MATCHES: &str = "matches";
const NUMBERS: [&str; 6] = ["next row", "variable", "taken", "start", "start time", "resume"];

impl Pattern {
    pub(super) fn save(&mut self) -> Result<Vec<StateTable>> {
        let (mut keys, mut places, mut registers, mut numbers) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for key in self.keys.ids() {
            let search = &self.searches[key as usize];
            for (place, Match { variable, taken, start, start_time, resume, registers: own }) in
                (0..).zip(search.partial.iter().chain(&search.complete))
            {
                keys.push(key);
                places.push(place);
                registers.push(&**own);
                numbers.push([
                    Some(search.next_row),
                    Some((*variable).into()),
                    Some((*taken).into()),
                    Some(*start),
                    Some(*start_time),
                    *resume,
                ]);
            }
        }
        let column = |(at, name): (usize, &str)| {
            (name.into(), Arc::new(Int64Array::from_iter(numbers.iter().map(|row| row[at]))) as ArrayRef)
        };
        let registers = numbered("register", decode_keys(registers, &self.stepper.register_types)?);
        let values = NUMBERS.into_iter().enumerate().map(column).chain(registers).collect();
        let key_columns = [self.keys.columns(&keys)?, vec![Arc::new(Int64Array::from(places))]].concat();
        let mut tables = self.room.as_mut().map_or(Ok(Vec::new()), |room| room.snapshot(Extent::Full))?;
        tables.push(StateTable::keyed(MATCHES, keys.len(), key_columns, self.plan.keys, values));
        Ok(tables)
    }

    pub(super) fn load(&mut self, tables: &[StateTable]) -> Result<()> {
        self.room.iter_mut().try_for_each(|room| room.restore(tables))?;
        let mut saved = Vec::new();
        for table in tables.iter().filter(|table| table.name == MATCHES) {
            table.check_keys(&[self.keys.types(), &[DataType::Int64]].concat())?;
            let keys = self.intern(&table.keys[..self.plan.keys], table.rows)?;
            let numbers: Vec<_> =
                NUMBERS.iter().map(|name| table.required(name, &DataType::Int64)).collect::<Result<_>>()?;
            let registers = EncodedKeys::new(&by_number(table, "register", &self.stepper.register_types)?, table.rows);
            for (row, registers) in registers.iter().enumerate() {
                let [next_row, variable, taken, start, start_time, resume] =
                    std::array::from_fn(|at| times(numbers[at])[row]);
                if !(0..self.plan.variables.len() as i64).contains(&variable) {
                    return Err(Fault::input("the saved matches are of another pattern")
                        .advise("restore them with the query that saved them"));
                }
                let resume = numbers[NUMBERS.len() - 1].is_valid(row).then_some(resume);
                let each = Match {
                    variable: variable as u32,
                    taken: taken as u32,
                    start,
                    start_time,
                    resume,
                    registers: registers.into(),
                };
                self.searches[keys[row] as usize].next_row = next_row;
                saved.push((keys[row], times(&table.keys[self.plan.keys])[row], each));
            }
        }
        saved.sort_unstable_by_key(|(key, place, _)| (*key, *place));
        saved.into_iter().for_each(|(key, _, each)| self.searches[key as usize].add(each, &self.plan));
        self.keys.ids().into_iter().for_each(|key| self.list(key));
        self.charge()
    }
}
