//! Turns the bytes of keys, as [`crate::EncodedKeys`] writes them, back into columns.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, ListArray, NullBufferBuilder, PrimitiveArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, FieldRef, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type,
};
use fuseline_expr::{Fault, Result};

use crate::encode::NULL;

/// The columns that `keys` were encoded from. They own their data.
pub fn decode_keys(mut keys: Vec<&[u8]>, types: &[DataType]) -> Result<Vec<ArrayRef>> {
    types.iter().map(|ty| column(&mut keys, ty)).collect()
}

/// Takes one value off the front of every key.
fn column(keys: &mut [&[u8]], ty: &DataType) -> Result<ArrayRef> {
    Ok(match ty {
        DataType::Boolean => {
            Arc::new(keys.iter_mut().map(|key| fixed(key).map(|[byte]| byte != 0)).collect::<BooleanArray>())
        }
        DataType::Int8 => numbers::<Int8Type, _>(keys, i8::from_le_bytes),
        DataType::Int16 => numbers::<Int16Type, _>(keys, i16::from_le_bytes),
        DataType::Int32 => numbers::<Int32Type, _>(keys, i32::from_le_bytes),
        DataType::Int64 => numbers::<Int64Type, _>(keys, i64::from_le_bytes),
        DataType::Decimal128(..) => numbers::<Decimal128Type, _>(keys, i128::from_le_bytes),
        DataType::Float32 => numbers::<Float32Type, _>(keys, f32::from_le_bytes),
        DataType::Float64 => numbers::<Float64Type, _>(keys, f64::from_le_bytes),
        DataType::BinaryView => Arc::new(runs(keys).into_iter().collect::<BinaryViewArray>()),
        DataType::Utf8View => Arc::new(runs(keys).into_iter().collect::<BinaryViewArray>().to_string_view()?),
        DataType::List(element) => lists(&runs(keys), element)?,
        DataType::Struct(fields) => {
            let runs = runs(keys);
            let mut rows: Vec<_> = runs.iter().map(|run| run.unwrap_or_default()).collect();
            let columns = fields.iter().map(|field| column(&mut rows, field.data_type())).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(&runs), runs.len())?)
        }
        other => return Err(Fault::internal(format!("a key of type {other}"))),
    })
}

fn numbers<T: ArrowPrimitiveType, const N: usize>(keys: &mut [&[u8]], read: impl Fn([u8; N]) -> T::Native) -> ArrayRef {
    let mut nulls = NullBufferBuilder::new(keys.len());
    let values = keys.iter_mut().map(|key| {
        let bytes = fixed(key);
        nulls.append(bytes.is_some());
        read(bytes.unwrap_or([0; N]))
    });
    Arc::new(PrimitiveArray::<T>::new(values.collect(), nulls.finish()))
}

fn lists(runs: &[Option<&[u8]>], element: &FieldRef) -> Result<ArrayRef> {
    let mut elements = Vec::new();
    let mut offsets = vec![0];
    for mut list in runs.iter().map(|list| list.unwrap_or_default()) {
        while !list.is_empty() {
            elements.push(run(&mut list));
        }
        let too_many = |_| Fault::input("the keys of one batch hold more than 2,147,483,647 array elements");
        offsets.push(i32::try_from(elements.len()).map_err(too_many)?);
    }
    let values = column(&mut elements, element.data_type())?;
    Ok(Arc::new(ListArray::try_new(element.clone(), OffsetBuffer::new(offsets.into()), values, nulls(runs))?))
}

fn nulls(runs: &[Option<&[u8]>]) -> Option<NullBuffer> {
    runs.contains(&None).then(|| runs.iter().map(Option::is_some).collect())
}

/// The fields of a NULL row have no bytes at all, and are NULL too.
fn present(key: &mut &[u8]) -> bool {
    key.split_off_first().is_some_and(|tag| *tag != NULL)
}

fn fixed<const N: usize>(key: &mut &[u8]) -> Option<[u8; N]> {
    if present(key) { key.split_off(..N)?.try_into().ok() } else { None }
}

fn runs<'a>(keys: &mut [&'a [u8]]) -> Vec<Option<&'a [u8]>> {
    keys.iter_mut().map(|key| present(key).then(|| run(key))).collect()
}

fn run<'a>(key: &mut &'a [u8]) -> &'a [u8] {
    let (mut length, mut shift) = (0, 0);
    while let Some(byte) = key.split_off_first() {
        length |= usize::from(byte & 0x7f) << shift;
        shift += 7;
        if *byte < 0x80 {
            break;
        }
    }
    key.split_off(..length).unwrap_or_default()
}
