//! For operators that must see the rows of a key one after the other, and in the order of time.
//!
//! Different keys owe each other nothing. So a batch is cut into turns, each with at most one row of
//! any key, and a turn is evaluated as a whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{Chunk, Result};
use fuseline_plan::Tie;
use fuseline_state::{EncodedKeys, Extent, StateTable, decode_keys};

use crate::watermark::event_times;

/// The positions of each key's first row, of its second, and so on.
pub fn turns(keys: &[u32]) -> Vec<Vec<u32>> {
    let (mut seen, mut turns) = (HashMap::<u32, usize>::new(), Vec::<Vec<u32>>::new());
    for (row, key) in (0..).zip(keys) {
        let turn = seen.entry(*key).or_default();
        if *turn == turns.len() {
            turns.push(Vec::new());
        }
        turns[*turn].push(row);
        *turn += 1;
    }
    turns
}

pub fn times(column: &ArrayRef) -> &[i64] {
    column.as_primitive::<Int64Type>().values()
}

/// Holds rows until the watermark shows that no earlier one can come, and drops those that come too late.
pub struct WaitingRoom {
    types: Vec<DataType>,
    /// How many of the first columns are the key.
    keys: usize,
    time: usize,
    ties: Vec<Tie>,
    /// By time and then by arrival.
    rows: BTreeMap<(i64, i64), Box<[u8]>>,
    arrivals: i64,
    /// The number of the last row that a snapshot has, and those up to it that have left since.
    saved_arrivals: i64,
    gone: Vec<(i64, Box<[u8]>)>,
    row_bytes: usize,
    pub watermark: i64,
    pub late_rows: u64,
}

const ROWS: &str = "waiting rows";
const WATERMARK: &str = "watermark";
/// What an entry takes beside its row.
const ENTRY_BYTES: usize = 64;

impl WaitingRoom {
    pub fn new(types: Vec<DataType>, keys: usize, time: usize, ties: Vec<Tie>) -> Self {
        Self {
            types,
            keys,
            time,
            ties,
            rows: BTreeMap::new(),
            arrivals: 0,
            saved_arrivals: 0,
            gone: Vec::new(),
            row_bytes: 0,
            watermark: i64::MIN,
            late_rows: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.row_bytes + self.rows.len() * ENTRY_BYTES
    }

    /// The time of the row that will leave first.
    pub fn earliest(&self) -> Option<i64> {
        self.rows.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn admit(&mut self, chunk: &Chunk) -> Result<()> {
        let encoded = EncodedKeys::new(&chunk.columns, chunk.rows);
        for (row, (time, bytes)) in event_times(&chunk.columns[self.time])?.iter().zip(encoded.iter()).enumerate() {
            if *time <= chunk.watermarks.as_ref().map_or(self.watermark, |met| met[row].max(self.watermark)) {
                self.late_rows += 1;
            } else {
                self.hold(*time, bytes);
            }
        }
        Ok(())
    }

    fn hold(&mut self, time: i64, row: &[u8]) {
        self.arrivals += 1;
        self.row_bytes += row.len();
        self.rows.insert((time, self.arrivals), row.into());
    }

    /// The next rows up to the watermark, in order: about `most`, as those of one time stay together.
    pub fn release(&mut self, most: usize) -> Result<Option<Chunk>> {
        let (mut due, mut latest) = (Vec::new(), i64::MIN);
        while let Some(next) = self.rows.first_entry()
            && next.key().0 <= self.watermark
            && (due.len() < most || next.key().0 == latest)
        {
            latest = next.key().0;
            match next.key().1 {
                arrival if arrival <= self.saved_arrivals => self.gone.push((arrival, next.get().clone())),
                _ => self.row_bytes -= next.get().len(),
            }
            due.push(next.remove());
        }
        if due.is_empty() {
            return Ok(None);
        }
        let chunk = Chunk::new(decode_keys(due.iter().map(AsRef::as_ref).collect(), &self.types)?, due.len());
        if self.ties.is_empty() { Ok(Some(chunk)) } else { self.break_ties(&chunk).map(Some) }
    }

    fn break_ties(&self, chunk: &Chunk) -> Result<Chunk> {
        let ascending = |values| SortColumn { values, options: None };
        let ties = self.ties.iter().map(|&Tie { column, descending, nulls_first }| SortColumn {
            values: chunk.columns[column].clone(),
            options: Some(SortOptions { descending, nulls_first }),
        });
        let arrival = ascending(Arc::new(UInt32Array::from_iter_values(0..chunk.rows as u32)));
        let order: Vec<_> =
            [ascending(chunk.columns[self.time].clone())].into_iter().chain(ties).chain([arrival]).collect();
        chunk.take(&lexsort_to_indices(&order, None)?)
    }

    pub fn snapshot(&mut self, extent: Extent) -> Result<Vec<StateTable>> {
        let is_new = |arrival: i64| extent == Extent::Full || arrival > self.saved_arrivals;
        let new: Vec<_> = self
            .rows
            .iter()
            .filter(|((_, arrival), _)| is_new(*arrival))
            .map(|((_, arrival), row)| (*arrival, &**row))
            .collect();
        let (keys, values) = self.columns(&new)?;
        let mut tables = vec![
            StateTable::keyed(ROWS, new.len(), keys, self.keys, numbered("column", values)),
            StateTable::unkeyed(WATERMARK, Arc::new(Int64Array::from(vec![self.watermark]))),
        ];
        if extent == Extent::Changes {
            let gone: Vec<_> = self.gone.iter().map(|(arrival, row)| (*arrival, &**row)).collect();
            tables.push(StateTable::tombstones(ROWS, gone.len(), self.columns(&gone)?.0, self.keys));
        }
        self.row_bytes -= self.gone.drain(..).map(|(_, row)| row.len()).sum::<usize>();
        self.saved_arrivals = self.arrivals;
        Ok(tables)
    }

    /// The key with the number of arrival, and the other columns.
    fn columns(&self, rows: &[(i64, &[u8])]) -> Result<(Vec<ArrayRef>, Vec<ArrayRef>)> {
        let mut keys = decode_keys(rows.iter().map(|(_, row)| *row).collect(), &self.types)?;
        let values = keys.split_off(self.keys);
        keys.push(Arc::new(Int64Array::from_iter_values(rows.iter().map(|(arrival, _)| *arrival))));
        Ok((keys, values))
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        let mut saved = Vec::new();
        for table in tables.iter().filter(|table| table.name == ROWS) {
            table.check_keys(&[&self.types[..self.keys], &[DataType::Int64]].concat())?;
            let columns = [&table.keys[..self.keys], &by_number(table, "column", &self.types[self.keys..])?].concat();
            let places = times(&table.keys[self.keys]).iter().copied().zip(times(&columns[self.time]).iter().copied());
            saved.extend(places.zip(EncodedKeys::new(&columns, table.rows).iter().map(<[u8]>::to_vec)));
        }
        // Arrival numbers come from several subtasks, and only their order within a key matters.
        saved.sort_by_key(|((arrival, _), _)| *arrival);
        saved.into_iter().for_each(|((_, time), row)| self.hold(time, &row));
        for table in tables.iter().filter(|table| table.name == WATERMARK) {
            self.watermark =
                times(table.required(WATERMARK, &DataType::Int64)?).iter().copied().fold(self.watermark, i64::max);
        }
        Ok(())
    }
}

/// Names the columns of a saved table by their positions.
pub fn numbered(kind: &str, columns: Vec<ArrayRef>) -> Vec<(String, ArrayRef)> {
    columns.into_iter().enumerate().map(|(at, column)| (format!("{kind} {at}"), column)).collect()
}

pub fn by_number(table: &StateTable, kind: &str, types: &[DataType]) -> Result<Vec<ArrayRef>> {
    types.iter().enumerate().map(|(at, ty)| table.required(&format!("{kind} {at}"), ty).cloned()).collect()
}
