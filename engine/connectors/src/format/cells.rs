//! The values of a column for those who write them: downcast once a chunk, then read row by row.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use fuseline_expr::calendar::Moment;
use fuseline_expr::{Field, Layout, TypeKind};

pub struct Cells<'a> {
    kind: &'a TypeKind,
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Bool(&'a BooleanArray),
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    Array(&'a [i32], Box<Cells<'a>>),
    Map(&'a [i32], Box<[Cells<'a>; 2]>),
    Row(Vec<Cells<'a>>),
}

pub enum Cell<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    /// The digits and the scale.
    Decimal(i128, u8),
    Text(&'a str),
    Bytes(&'a [u8]),
    Date(i64),
    Time(Moment),
    Timestamp(Moment),
    Instant(Moment),
    Months(i64),
    Millis(i64),
    Array(&'a Cells<'a>, Range<usize>),
    /// Keys and values; for a MULTISET, elements and counts.
    Map(&'a [Cells<'a>; 2], Range<usize>),
    Row(&'a [Field], &'a [Cells<'a>], usize),
}

impl<'a> Cells<'a> {
    /// The cells of each array, which must be of its field's type.
    pub fn of(fields: &'a [Field], arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Vec<Self> {
        fields.iter().zip(arrays).map(|(field, array)| Self::new(&field.ty.kind, array)).collect()
    }

    fn new(kind: &'a TypeKind, array: &'a ArrayRef) -> Self {
        let values = match kind.layout() {
            Layout::Bool => Values::Bool(array.as_boolean()),
            Layout::I8 => Values::I8(array.as_primitive::<Int8Type>().values()),
            Layout::I16 => Values::I16(array.as_primitive::<Int16Type>().values()),
            Layout::I32 => Values::I32(array.as_primitive::<Int32Type>().values()),
            Layout::I64 => Values::I64(array.as_primitive::<Int64Type>().values()),
            Layout::I128 => Values::I128(array.as_primitive::<Decimal128Type>().values()),
            Layout::F32 => Values::F32(array.as_primitive::<Float32Type>().values()),
            Layout::F64 => Values::F64(array.as_primitive::<Float64Type>().values()),
            Layout::Text => Values::Text(array.as_string_view()),
            Layout::Bytes => Values::Bytes(array.as_binary_view()),
            Layout::List => Self::collection(kind, array),
            Layout::Struct => Values::Row(Self::of(kind.fields(), array.as_struct().columns())),
        };
        Self { kind, nulls: array.nulls(), values }
    }

    fn collection(kind: &'a TypeKind, array: &'a ArrayRef) -> Values<'a> {
        static COUNT: TypeKind = TypeKind::Int;
        let list = array.as_list::<i32>();
        let pairs = |key: &'a TypeKind, value: &'a TypeKind| {
            let pairs = list.values().as_struct();
            Values::Map(
                list.value_offsets(),
                Box::new([Self::new(key, pairs.column(0)), Self::new(value, pairs.column(1))]),
            )
        };
        match kind {
            TypeKind::Map(key, value) => pairs(&key.kind, &value.kind),
            TypeKind::Multiset(element) => pairs(&element.kind, &COUNT),
            TypeKind::Array(item) => {
                Values::Array(list.value_offsets(), Box::new(Self::new(&item.kind, list.values())))
            }
            _ => unreachable!("{kind} is not a collection"),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.values {
            Values::Bool(values) => Cell::Bool(values.value(row)),
            Values::I8(values) => Cell::Integer(values[row].into()),
            Values::I16(values) => Cell::Integer(values[row].into()),
            Values::I32(values) => self.word(values[row].into()),
            Values::I64(values) => self.word(values[row]),
            Values::I128(values) => match self.kind {
                TypeKind::Decimal { scale, .. } => Cell::Decimal(values[row], *scale),
                _ => Cell::Decimal(values[row], 0),
            },
            Values::F32(values) => Cell::Float(values[row]),
            Values::F64(values) => Cell::Double(values[row]),
            Values::Text(values) => Cell::Text(values.value(row)),
            Values::Bytes(values) => Cell::Bytes(values.value(row)),
            Values::Array(offsets, cells) => Cell::Array(cells, items(offsets)),
            Values::Map(offsets, pairs) => Cell::Map(pairs, items(offsets)),
            Values::Row(cells) => Cell::Row(self.kind.fields(), cells, row),
        }
    }

    #[inline]
    fn word(&self, word: i64) -> Cell<'_> {
        match self.kind {
            TypeKind::Date => Cell::Date(word),
            TypeKind::Time(_) => Cell::Time(Moment::from_ticks(word, 3)),
            TypeKind::Timestamp(precision) => Cell::Timestamp(Moment::from_ticks(word, *precision)),
            TypeKind::TimestampLtz(precision) => Cell::Instant(Moment::from_ticks(word, *precision)),
            TypeKind::IntervalYearMonth => Cell::Months(word),
            TypeKind::IntervalDayTime => Cell::Millis(word),
            _ => Cell::Integer(word),
        }
    }
}

/// Writes each item, with `separator` between them.
#[inline]
pub fn separated<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    separator: &[u8],
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    for (position, item) in items.into_iter().enumerate() {
        match separator {
            _ if position == 0 => {}
            [byte] => out.push(*byte),
            _ => out.extend_from_slice(separator),
        }
        write(out, item);
    }
}
