//! SQL types, and how their values lie in Arrow arrays.
//!
//! Arrays carry only the [`Layout`]: a DATE is an `Int32Array` and every DECIMAL has Arrow's default
//! precision and scale. What the numbers mean is said by the [`Type`] in the plan. That keeps the
//! kernels few, and lets compiled code treat all columns of one width alike.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, ArrowPrimitiveType, DataType, Decimal128Type};
use serde::{Deserialize, Serialize};

use crate::calendar;

/// The length of STRING and BYTES.
pub const UNBOUNDED_LENGTH: u32 = i32::MAX as u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    pub kind: TypeKind,
    /// `false` is a promise that kernels and compiled code may rely on.
    pub nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TypeKind {
    /// The type of a bare `NULL`, until its context gives it another.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// The value times ten to the power of `scale`.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Char(u32),
    Varchar(u32),
    Binary(u32),
    Varbinary(u32),
    /// Days since 1970-01-01.
    Date,
    /// Milliseconds since midnight.
    Time(u8),
    /// A wall-clock time, in [`TypeKind::ticks_per_second`] since 1970-01-01 00:00:00.
    Timestamp(u8),
    /// An instant, in [`TypeKind::ticks_per_second`] since the epoch.
    TimestampLtz(u8),
    /// Months.
    IntervalYearMonth,
    /// Milliseconds.
    IntervalDayTime,
    Array(Box<Type>),
    /// A list of (key, value) rows.
    Map(Box<Type>, Box<Type>),
    /// A list of (element, INT count) rows.
    Multiset(Box<Type>),
    Row(Vec<Field>),
}

/// A column of a table or a field of a ROW.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

/// The kind of Arrow array that holds a type's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    /// `StringViewArray`
    Text,
    /// `BinaryViewArray`
    Bytes,
    /// `ListArray`
    List,
    /// `StructArray`
    Struct,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

impl Type {
    pub fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    pub fn layout(&self) -> Layout {
        self.kind.layout()
    }

    /// The Arrow type of this type's arrays. Inner fields are nullable and named by position, so
    /// that types which differ only in names or nullability share their arrays.
    pub fn arrow(&self) -> DataType {
        match self.layout() {
            Layout::Bool => DataType::Boolean,
            Layout::I8 => DataType::Int8,
            Layout::I16 => DataType::Int16,
            Layout::I32 => DataType::Int32,
            Layout::I64 => DataType::Int64,
            Layout::I128 => Decimal128Type::DATA_TYPE,
            Layout::F32 => DataType::Float32,
            Layout::F64 => DataType::Float64,
            Layout::Text => DataType::Utf8View,
            Layout::Bytes => DataType::BinaryView,
            Layout::List => {
                let element = self.kind.element().map_or(DataType::Null, |element| element.arrow());
                DataType::List(Arc::new(arrow_types::Field::new_list_field(element, true)))
            }
            Layout::Struct => {
                let inner =
                    |(at, field): (usize, &Field)| arrow_types::Field::new(format!("f{at}"), field.ty.arrow(), true);
                DataType::Struct(self.kind.fields().iter().enumerate().map(inner).collect())
            }
        }
    }
}

impl TypeKind {
    pub const STRING: Self = Self::Varchar(UNBOUNDED_LENGTH);
    pub const BYTES: Self = Self::Varbinary(UNBOUNDED_LENGTH);

    pub fn nullable(self) -> Type {
        Type { kind: self, nullable: true }
    }

    pub fn not_null(self) -> Type {
        Type { kind: self, nullable: false }
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Null | Self::Boolean => Layout::Bool,
            Self::TinyInt => Layout::I8,
            Self::SmallInt => Layout::I16,
            Self::Int | Self::Date | Self::Time(_) | Self::IntervalYearMonth => Layout::I32,
            Self::BigInt | Self::Timestamp(_) | Self::TimestampLtz(_) | Self::IntervalDayTime => Layout::I64,
            Self::Decimal { .. } => Layout::I128,
            Self::Float => Layout::F32,
            Self::Double => Layout::F64,
            Self::Char(_) | Self::Varchar(_) => Layout::Text,
            Self::Binary(_) | Self::Varbinary(_) => Layout::Bytes,
            Self::Array(_) | Self::Map(..) | Self::Multiset(_) => Layout::List,
            Self::Row(_) => Layout::Struct,
        }
    }

    /// The unit of a timestamp: milliseconds up to precision 3, microseconds up to 6, else nanoseconds.
    pub fn ticks_per_second(&self) -> Option<i64> {
        match self {
            Self::Timestamp(precision) | Self::TimestampLtz(precision) => Some(calendar::ticks_per_second(*precision)),
            _ => None,
        }
    }

    /// The type of the items in a [`Layout::List`].
    pub fn element(&self) -> Option<Type> {
        let pair =
            |key: &Type, value: Type| Self::Row(vec![Field::new("key", key.clone()), Field::new("value", value)]);
        match self {
            Self::Array(element) => Some((**element).clone()),
            Self::Map(key, value) => Some(pair(key, (**value).clone()).not_null()),
            Self::Multiset(element) => Some(pair(element, Self::Int.not_null()).not_null()),
            _ => None,
        }
    }

    /// The fields of a ROW; none for any other type.
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Row(fields) => fields,
            _ => &[],
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal { .. })
    }

    pub fn is_text(&self) -> bool {
        self.layout() == Layout::Text
    }

    /// Whether this is a timestamp whose range ends near enough for arithmetic to be checked.
    pub fn is_finer_than_millis(&self) -> bool {
        self.ticks_per_second().is_some_and(|ticks| ticks > 1_000)
    }

    pub fn is_timestamp(&self) -> bool {
        self.ticks_per_second().is_some()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "" } else { " NOT NULL" })
    }
}

impl fmt::Display for TypeKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::Varchar(UNBOUNDED_LENGTH) => f.write_str("STRING"),
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::Varbinary(UNBOUNDED_LENGTH) => f.write_str("BYTES"),
            Self::Varbinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => write!(f, "TIMESTAMP_LTZ({precision})"),
            Self::IntervalYearMonth => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::IntervalDayTime => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Row(fields) => {
                let show = |field: &Field| format!("`{}` {}", field.name.replace('`', "``"), field.ty);
                write!(f, "ROW<{}>", fields.iter().map(show).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
