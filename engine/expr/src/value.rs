//! One value on its own: for literals and for slow paths. Data in motion is in arrays.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// A value as it is stored; its [`Type`](crate::Type) says what it means.
///
/// Equality is identity, not SQL's: NULL equals NULL, and floats compare by their bits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    /// Integers of every width, dates, times, timestamps and intervals.
    Int(i64),
    Decimal(i128),
    /// DOUBLE, and FLOAT widened.
    Float(#[serde(with = "float_bits")] f64),
    Text(String),
    Bytes(Vec<u8>),
    /// An ARRAY's elements, or the two-field rows of a MAP or MULTISET.
    List(Vec<Value>),
    Row(Vec<Value>),
}

#[derive(PartialEq, Hash)]
enum Identity<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(i128),
    Float(u64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Value]),
    Row(&'a [Value]),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    fn identity(&self) -> Identity<'_> {
        match self {
            Self::Null => Identity::Null,
            Self::Bool(value) => Identity::Bool(*value),
            Self::Int(value) => Identity::Int(*value),
            Self::Decimal(value) => Identity::Decimal(*value),
            Self::Float(value) => Identity::Float(value.to_bits()),
            Self::Text(value) => Identity::Text(value),
            Self::Bytes(value) => Identity::Bytes(value),
            Self::List(values) => Identity::List(values),
            Self::Row(values) => Identity::Row(values),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// JSON has no NaN and no infinity, so floats travel as their bits.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}
