//! Between single values and the arrays that hold them.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, ListArray, PrimitiveArray, StringViewArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    self as arrow_types, ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};

use crate::{Layout, Type, TypeKind, Value};

impl Value {
    pub fn at(array: &dyn Array, row: usize, ty: &Type) -> Self {
        if array.is_null(row) {
            return Self::Null;
        }
        match ty.layout() {
            Layout::Bool => Self::Bool(array.as_boolean().value(row)),
            Layout::I8 | Layout::I16 | Layout::I32 | Layout::I64 => Self::Int(integer_at(array, row)),
            Layout::I128 => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            Layout::F32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            Layout::F64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            Layout::Text => Self::Text(array.as_string_view().value(row).to_owned()),
            Layout::Bytes => Self::Bytes(array.as_binary_view().value(row).to_vec()),
            Layout::List => {
                let (list, element) = (array.as_list::<i32>(), element_of(&ty.kind));
                let items = list.value_offsets()[row]..list.value_offsets()[row + 1];
                Self::List(items.map(|at| Self::at(list.values(), at as usize, &element)).collect())
            }
            Layout::Struct => {
                let columns = array.as_struct().columns().iter().zip(ty.kind.fields());
                Self::Row(columns.map(|(column, field)| Self::at(column, row, &field.ty)).collect())
            }
        }
    }

    /// An array of `ty` that holds these values, which are of that type or NULL.
    pub fn to_array(values: &[Value], ty: &Type) -> ArrayRef {
        gather(&values.iter().collect::<Vec<_>>(), ty)
    }

    /// The elements of a list or the fields of a row; none for any other value.
    pub fn parts(&self) -> &[Value] {
        match self {
            Self::List(parts) | Self::Row(parts) => parts,
            _ => &[],
        }
    }
}

fn gather(values: &[&Value], ty: &Type) -> ArrayRef {
    macro_rules! payloads {
        ($variant:ident) => {
            values.iter().map(|value| if let Value::$variant(payload) = value { Some(payload) } else { None })
        };
    }
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    match ty.layout() {
        Layout::Bool => Arc::new(BooleanArray::from_iter(payloads!(Bool).map(Option::<&bool>::copied))),
        Layout::I8 | Layout::I16 | Layout::I32 | Layout::I64 => {
            from_integers(payloads!(Int).map(|value| value.map_or(0, |value| *value)).collect(), nulls(), ty.layout())
        }
        Layout::I128 => {
            primitive::<Decimal128Type>(payloads!(Decimal).map(|value| *value.unwrap_or(&0)).collect(), nulls())
        }
        Layout::F32 => {
            primitive::<Float32Type>(payloads!(Float).map(|value| *value.unwrap_or(&0.0) as f32).collect(), nulls())
        }
        Layout::F64 => {
            primitive::<Float64Type>(payloads!(Float).map(|value| *value.unwrap_or(&0.0)).collect(), nulls())
        }
        Layout::Text => Arc::new(StringViewArray::from_iter(payloads!(Text))),
        Layout::Bytes => Arc::new(BinaryViewArray::from_iter(payloads!(Bytes))),
        Layout::List => {
            let items: Vec<_> = values.iter().flat_map(|value| value.parts()).collect();
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| value.parts().len()));
            list(offsets, gather(&items, &element_of(&ty.kind)), nulls())
        }
        Layout::Struct => {
            let column = |(at, field): (usize, &crate::Field)| {
                let parts = values.iter().map(|value| value.parts().get(at).unwrap_or(&Value::Null));
                gather(&parts.collect::<Vec<_>>(), &field.ty)
            };
            row(ty.kind.fields().iter().enumerate().map(column).collect(), nulls(), values.len())
        }
    }
}

pub(crate) fn element_of(kind: &TypeKind) -> Type {
    kind.element().unwrap_or(TypeKind::Null.nullable())
}

/// Drops a mask in which nothing is NULL, so that kernels take their quick paths.
fn needed(nulls: Option<NullBuffer>) -> Option<NullBuffer> {
    nulls.filter(|nulls| nulls.null_count() > 0)
}

pub(crate) fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), needed(nulls)))
}

pub(crate) fn list(offsets: OffsetBuffer<i32>, items: ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
    let field = arrow_types::Field::new_list_field(items.data_type().clone(), true);
    Arc::new(ListArray::new(Arc::new(field), offsets, items, needed(nulls)))
}

pub(crate) fn row(columns: Vec<ArrayRef>, nulls: Option<NullBuffer>, rows: usize) -> ArrayRef {
    if columns.is_empty() {
        return Arc::new(StructArray::new_empty_fields(rows, needed(nulls)));
    }
    let field =
        |(at, column): (usize, &ArrayRef)| arrow_types::Field::new(format!("f{at}"), column.data_type().clone(), true);
    Arc::new(StructArray::new(columns.iter().enumerate().map(field).collect(), columns, needed(nulls)))
}

/// One row of an array of integers of any width.
#[inline]
pub(crate) fn integer_at(array: &dyn Array, row: usize) -> i64 {
    match array.data_type() {
        DataType::Int8 => array.as_primitive::<Int8Type>().value(row).into(),
        DataType::Int16 => array.as_primitive::<Int16Type>().value(row).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        _ => array.as_primitive::<Int64Type>().value(row),
    }
}

/// Booleans, or integers of any width, widened.
pub fn integers(array: &dyn Array) -> Cow<'_, [i64]> {
    match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int8 => array.as_primitive::<Int8Type>().values().iter().map(|value| i64::from(*value)).collect(),
        DataType::Int16 => array.as_primitive::<Int16Type>().values().iter().map(|value| i64::from(*value)).collect(),
        DataType::Int32 => array.as_primitive::<Int32Type>().values().iter().map(|value| i64::from(*value)).collect(),
        _ => Cow::Borrowed(array.as_primitive::<Int64Type>().values()),
    }
}

/// An array of an integer layout; values that are too wide for it wrap.
pub fn from_integers(values: Vec<i64>, nulls: Option<NullBuffer>, layout: Layout) -> ArrayRef {
    match layout {
        Layout::I8 => primitive::<Int8Type>(values.iter().map(|value| *value as i8).collect(), nulls),
        Layout::I16 => primitive::<Int16Type>(values.iter().map(|value| *value as i16).collect(), nulls),
        Layout::I32 => primitive::<Int32Type>(values.iter().map(|value| *value as i32).collect(), nulls),
        _ => primitive::<Int64Type>(values, nulls),
    }
}
