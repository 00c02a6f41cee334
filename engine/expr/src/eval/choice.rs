//! AND, OR, CASE and COALESCE: each operand meets only the rows that those before it left open.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType;

use super::loops::{booleans, spread, valid};
use super::{Node, Rows};
use crate::Result;
use crate::functions::Operand;

/// An operand's values for the rows that were open, at least.
struct Part {
    operand: Operand,
    /// It has values for the open rows only.
    packed: bool,
}

impl Part {
    /// `open` has a row at least.
    fn evaluate(node: &mut Node, rows: Rows, open: &BooleanBuffer) -> Result<Self> {
        if !node.guarded || open.count_set_bits() == open.len() {
            return Ok(Self { operand: node.evaluate(rows)?, packed: false });
        }
        let in_chunk = |row: usize| rows.picked.map_or(row as u32, |picked| picked.value(row));
        let picked = UInt32Array::from(open.set_indices().map(in_chunk).collect::<Vec<_>>());
        Ok(Self { operand: node.evaluate(Rows { picked: Some(&picked), ..rows })?, packed: true })
    }

    /// Calls `visit` with each open row and the place of its value.
    fn for_each(&self, open: &BooleanBuffer, mut visit: impl FnMut(usize, usize)) {
        for (position, row) in open.set_indices().enumerate() {
            let place = if self.packed { position } else { row };
            visit(row, if self.operand.constant { 0 } else { place });
        }
    }

    /// The open rows whose bit is set, of `bits` that lie like this part's values.
    fn among(&self, open: &BooleanBuffer, bits: &BooleanBuffer) -> BooleanBuffer {
        if self.operand.constant {
            return if bits.value(0) { open.clone() } else { BooleanBuffer::new_unset(open.len()) };
        }
        if !self.packed {
            return open & bits;
        }
        let mut unpacked = vec![0_u8; open.len().div_ceil(8)];
        self.for_each(open, |row, place| unpacked[row / 8] |= u8::from(bits.value(place)) << (row % 8));
        BooleanBuffer::new(unpacked.into(), 0, open.len())
    }

    fn not_null(&self, open: &BooleanBuffer) -> BooleanBuffer {
        self.operand.array.nulls().map_or_else(|| open.clone(), |nulls| self.among(open, nulls.inner()))
    }

    /// The open rows in which a BOOLEAN is `wanted`.
    fn equal_to(&self, open: &BooleanBuffer, wanted: bool) -> BooleanBuffer {
        let array = self.operand.array.as_boolean();
        let bits = if wanted { array.values().clone() } else { !array.values() };
        self.among(open, &(&bits & &valid(array.nulls(), array.len())))
    }
}

fn is_empty(rows: &BooleanBuffer) -> bool {
    rows.set_indices().next().is_none()
}

pub(super) fn junction(terms: &mut [Node], decisive: bool, rows: Rows) -> Result<ArrayRef> {
    let mut open = BooleanBuffer::new_set(rows.count());
    let mut never_null = open.clone();
    for term in terms {
        let part = Part::evaluate(term, rows, &open)?;
        if part.operand.array.null_count() > 0 {
            never_null = &never_null & &part.not_null(&open);
        }
        open = &open ^ &part.equal_to(&open, decisive);
        if is_empty(&open) {
            break;
        }
    }
    let decided = !&open;
    let nulls = Some(NullBuffer::new(&decided | &never_null)).filter(|nulls| nulls.null_count() > 0);
    Ok(booleans(if decisive { decided } else { open }, nulls))
}

/// The operands are conditions and results by turns, and last the result for all other rows.
pub(super) fn case(operands: &mut [Node], data_type: &DataType, rows: Rows) -> Result<ArrayRef> {
    let mut merge = Merge::new(data_type, rows.count());
    let mut open = BooleanBuffer::new_set(rows.count());
    for branch in operands.chunks_mut(2) {
        let chosen = match branch {
            [condition, _] => Part::evaluate(condition, rows, &open)?.equal_to(&open, true),
            _ => open.clone(),
        };
        if let Some(result) = branch.last_mut().filter(|_| !is_empty(&chosen)) {
            let part = Part::evaluate(result, rows, &chosen)?;
            if chosen.count_set_bits() == rows.count() {
                return spread(part.operand, rows.count());
            }
            merge.add(part, &chosen);
        }
        open = &open ^ &chosen;
        if is_empty(&open) {
            break;
        }
    }
    merge.finish()
}

pub(super) fn coalesce(values: &mut [Node], data_type: &DataType, rows: Rows) -> Result<ArrayRef> {
    let mut merge = Merge::new(data_type, rows.count());
    let mut open = BooleanBuffer::new_set(rows.count());
    for value in values {
        let part = Part::evaluate(value, rows, &open)?;
        let found = part.not_null(&open);
        match found.count_set_bits() {
            0 => continue,
            all if all == rows.count() => return spread(part.operand, all),
            _ => merge.add(part, &open),
        }
        open = &open ^ &found;
        if is_empty(&open) {
            break;
        }
    }
    merge.finish()
}

/// Puts a result together from parts. A later part overrides an earlier one, and the rest is NULL.
struct Merge {
    sources: Vec<ArrayRef>,
    /// For each row, its source and its place there.
    places: Vec<(usize, usize)>,
}

impl Merge {
    fn new(data_type: &DataType, rows: usize) -> Self {
        Self { sources: vec![new_null_array(data_type, 1)], places: vec![(0, 0); rows] }
    }

    fn add(&mut self, part: Part, open: &BooleanBuffer) {
        part.for_each(open, |row, place| self.places[row] = (self.sources.len(), place));
        self.sources.push(part.operand.array);
    }

    fn finish(self) -> Result<ArrayRef> {
        Ok(interleave(&self.sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &self.places)?)
    }
}
