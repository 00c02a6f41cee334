//! Frees arrays of the buffers that they were cut from, before they are kept, sent or stored.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ByteViewType, DataType};
use fuseline_expr::Result;

/// The same values, with no bytes in their string buffers but their own.
pub fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = || array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Utf8View => compact_views(array.as_string_view()),
        DataType::BinaryView => compact_views(array.as_binary_view()),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let offsets = OffsetBuffer::from_lengths(list.offsets().lengths());
            Arc::new(ListArray::try_new(item.clone(), offsets, compact(&list_items(list))?, nulls())?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(compact).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(), array.len())?)
        }
        _ => array.clone(),
    })
}

fn compact_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> ArrayRef {
    let held: usize = array.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
    // Views that share their bytes, as those of a constant do, would grow if they were copied.
    Arc::new(if held > 0 && held > array.total_buffer_bytes_used() { array.gc() } else { array.clone() })
}

/// The items that belong to the list's rows: a sliced list has others too.
pub fn list_items(list: &ListArray) -> ArrayRef {
    let offsets = list.value_offsets();
    let (first, end) = (offsets[0] as usize, offsets[list.len()] as usize);
    list.values().slice(first, end - first)
}
