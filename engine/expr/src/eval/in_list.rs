//! IN over constants, as a lookup in a hash set.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use foldhash::HashSet;

use super::loops::{as_bytes, booleans, values};
use crate::arrays::integers;
use crate::{Fault, Layout, Result, Value};

pub(super) struct Set {
    layout: Layout,
    numbers: HashSet<i128>,
    strings: HashSet<Vec<u8>>,
    /// Then a value that is not found might have been that one, and the answer is NULL.
    has_null: bool,
}

impl Set {
    pub fn new(members: &[Value], layout: Layout) -> Self {
        let (mut numbers, mut strings) = (HashSet::default(), HashSet::default());
        for member in members {
            match member {
                Value::Bool(value) => numbers.insert(i128::from(*value)),
                Value::Int(value) => numbers.insert(i128::from(*value)),
                Value::Decimal(value) => numbers.insert(*value),
                Value::Float(value) if !value.is_nan() => numbers.insert(real_key(*value)),
                Value::Text(value) => strings.insert(value.clone().into_bytes()),
                Value::Bytes(value) => strings.insert(value.clone()),
                _ => continue,
            };
        }
        Self { layout, numbers, strings, has_null: members.iter().any(Value::is_null) }
    }

    pub fn test(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let found = match self.layout {
            Layout::Bool | Layout::I8 | Layout::I16 | Layout::I32 | Layout::I64 => {
                self.find(&integers(array), i128::from)
            }
            Layout::I128 => self.find(values::<Decimal128Type>(array), |value| value),
            Layout::F32 => self.find(values::<Float32Type>(array), |value| real_key(value.into())),
            Layout::F64 => self.find(values::<Float64Type>(array), real_key),
            Layout::Text | Layout::Bytes => {
                let strings = as_bytes(array);
                BooleanBuffer::collect_bool(array.len(), |row| self.strings.contains(strings.value(row)))
            }
            Layout::List | Layout::Struct => return Err(Fault::internal("a set of nested values")),
        };
        let unknown = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(booleans(found, NullBuffer::union(array.nulls(), unknown.as_ref())))
    }

    fn find<T: Copy>(&self, values: &[T], key: impl Fn(T) -> i128) -> BooleanBuffer {
        BooleanBuffer::collect_bool(values.len(), |row| self.numbers.contains(&key(values[row])))
    }
}

/// Adding zero turns a negative zero into the positive one, which it equals.
fn real_key(value: f64) -> i128 {
    (value + 0.0).to_bits().into()
}
