//! Reading the lists that hold arrays and maps, and making new ones from their items.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, ListArray, UInt32Array, make_comparator, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type};

use super::Operand;
use super::declare::Call;
use super::operand::{for_rows, map_numbers};
use crate::{Fault, Result, Type, TypeError, arrays, build};

/// The most items that one call may put into the arrays or maps of one batch.
pub(super) const MAX_BATCH_ITEMS: usize = 1 << 25;

/// The lists of an operand, as ranges of one array of items.
pub(super) struct Lists<'a> {
    operand: &'a Operand,
    array: &'a ListArray,
}

impl<'a> Lists<'a> {
    pub fn new(operand: &'a Operand) -> Self {
        Self { operand, array: operand.array.as_list() }
    }

    pub fn items(&self) -> &'a ArrayRef {
        self.array.values()
    }

    pub fn at(&self, row: usize) -> Range<usize> {
        let (offsets, index) = (self.array.value_offsets(), self.operand.index(row));
        offsets[index] as usize..offsets[index + 1] as usize
    }
}

/// Orders items with NULL first and NaN last. The two zeros are equal.
pub(super) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    let [left, right] = [left, right].map(|items| -> ArrayRef {
        match items.data_type() {
            DataType::Float32 => Arc::new(
                items
                    .as_primitive::<Float32Type>()
                    .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
            ),
            DataType::Float64 => Arc::new(
                items
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
            ),
            _ => items.clone(),
        }
    });
    Ok(make_comparator(&left, &right, SortOptions::default())?)
}

/// Converts every `step`th argument from `first` on to their common type.
pub(super) fn unify(call: &mut Call, first: usize, step: usize) -> Result<Type, TypeError> {
    let types: Vec<_> = call.arguments.iter().skip(first).step_by(step).map(|argument| argument.ty.clone()).collect();
    let common = build::common_type(&types)?;
    for argument in call.arguments.iter_mut().skip(first).step_by(step) {
        *argument = build::coerce(argument.clone(), &common)?;
    }
    Ok(common)
}

pub(super) fn check_items(items: usize) -> Result<()> {
    if items <= MAX_BATCH_ITEMS {
        return Ok(());
    }
    Err(Fault::input(format!("a function made more than {MAX_BATCH_ITEMS} items of arrays or maps from one batch"))
        .advise("make shorter ones, or lower 'pipeline.batch-size'"))
}

/// Lets `choose` list the places of each row's items, and gives them all.
fn choose_all<T: Copy>(
    operands: &[Operand],
    rows: usize,
    mut choose: impl FnMut(usize, &mut Vec<T>) -> Result<()>,
) -> Result<(OffsetBuffer<i32>, Vec<T>, Option<NullBuffer>)> {
    let (mut places, mut lengths, mut chosen) = (Vec::new(), Vec::with_capacity(rows), Vec::new());
    let nulls = for_rows(operands, rows, |row, valid| {
        chosen.clear();
        if valid {
            choose(row, &mut chosen)?;
        }
        check_items(places.len() + chosen.len())?;
        places.extend_from_slice(&chosen);
        lengths.push(chosen.len());
        Ok(valid)
    })?;
    Ok((OffsetBuffer::from_lengths(lengths), places, nulls))
}

/// For each row, a list of the items whose places `choose` adds to an empty list.
pub(super) fn select(
    items: &ArrayRef,
    operands: &[Operand],
    rows: usize,
    mut choose: impl FnMut(usize, &mut Vec<usize>),
) -> Result<ArrayRef> {
    let (offsets, places, nulls) = choose_all(operands, rows, |row, chosen| {
        choose(row, chosen);
        Ok(())
    })?;
    let places = UInt32Array::from_iter_values(places.into_iter().map(|place| place as u32));
    Ok(arrays::list(offsets, take(items, &places, None)?, nulls))
}

/// Like [`select`], from several arrays of items. A place is that of an array and that of an item in it.
pub(super) fn mix(
    items: &[&dyn Array],
    operands: &[Operand],
    rows: usize,
    choose: impl FnMut(usize, &mut Vec<(usize, usize)>) -> Result<()>,
) -> Result<ArrayRef> {
    let (offsets, places, nulls) = choose_all(operands, rows, choose)?;
    Ok(arrays::list(offsets, interleave(items, &places)?, nulls))
}

/// The lists of the operands, one after the other.
pub(super) fn concatenate(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let lists: Vec<_> = operands.iter().map(Lists::new).collect();
    let items: Vec<_> = lists.iter().map(|lists| lists.items().as_ref()).collect();
    mix(&items, operands, rows, |row, chosen| {
        check_items(lists.iter().map(|lists| lists.at(row).len()).sum())?;
        chosen.extend(lists.iter().enumerate().flat_map(|(at, lists)| lists.at(row).map(move |item| (at, item))));
        Ok(())
    })
}

/// For each row, the item at the place that `find` gives.
pub(super) fn pick(
    items: &ArrayRef,
    operands: &[Operand],
    rows: usize,
    find: impl Fn(usize) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    if items.is_empty() {
        return Ok(new_null_array(items.data_type(), rows));
    }
    let places = map_numbers::<Int32Type>(operands, rows, |row| Ok(find(row)?.map(|place| place as i32)))?;
    Ok(take(items, &places, None)?)
}

/// Makes maps of lists of entries: of those with equal keys, the last stays.
pub(super) fn into_maps(entries: ArrayRef) -> Result<ArrayRef> {
    let (rows, operands) = (entries.len(), [Operand { array: entries, constant: false }]);
    let lists = Lists::new(&operands[0]);
    let keys = lists.items().as_struct().column(0);
    let compare = make_comparator(keys, keys, SortOptions::default())?;
    select(lists.items(), &operands, rows, |row, chosen| {
        chosen.extend(lists.at(row));
        chosen.sort_unstable_by(|a, b| compare(*a, *b).then(b.cmp(a)));
        chosen.dedup_by(|a, b| compare(*a, *b).is_eq());
        chosen.sort_unstable();
    })
}
