//! The words in which saved state names types, values and operations.
//!
//! Checkpoints depend on every letter, so none of this may change, and none of it may lean on
//! `Debug` or `Display`, which can. A new variant gets a new word. See `docs/state-format.md`.

use crate::{AggregateFunction, ArithmeticOp, CompareOp, Expr, ExprKind, TimeField, TypeKind, Value};

impl TypeKind {
    /// Leaves out nullability and the names of fields, which do not change what is stored.
    pub fn canonical(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Boolean => "boolean".into(),
            Self::TinyInt => "tinyint".into(),
            Self::SmallInt => "smallint".into(),
            Self::Int => "int".into(),
            Self::BigInt => "bigint".into(),
            Self::Float => "float".into(),
            Self::Double => "double".into(),
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Char(_) | Self::Varchar(_) => "string".into(),
            Self::Binary(_) | Self::Varbinary(_) => "bytes".into(),
            Self::Date => "date".into(),
            Self::Time(precision) => format!("time({precision})"),
            Self::Timestamp(precision) => format!("timestamp({precision})"),
            Self::TimestampLtz(precision) => format!("timestamp_ltz({precision})"),
            Self::IntervalYearMonth => "months".into(),
            Self::IntervalDayTime => "milliseconds".into(),
            Self::Array(element) => format!("array({})", element.kind.canonical()),
            Self::Map(key, value) => format!("map({},{})", key.kind.canonical(), value.kind.canonical()),
            Self::Multiset(element) => format!("multiset({})", element.kind.canonical()),
            Self::Row(fields) => format!("row({})", listed(fields, |field| field.ty.kind.canonical())),
        }
    }
}

impl Value {
    pub fn canonical(&self) -> String {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        match self {
            Self::Null => "null".into(),
            Self::Bool(flag) => u8::from(*flag).to_string(),
            Self::Int(number) => number.to_string(),
            Self::Decimal(unscaled) => unscaled.to_string(),
            Self::Float(number) => format!("{:016x}", number.to_bits()),
            Self::Text(text) => format!("x{}", hex(text.as_bytes())),
            Self::Bytes(bytes) => format!("x{}", hex(bytes)),
            Self::List(parts) | Self::Row(parts) => format!("({})", listed(parts, Self::canonical)),
        }
    }
}

impl Expr {
    /// What the outermost step does to its operands. `None` for a column.
    pub fn canonical_step(&self) -> Option<String> {
        Some(match &self.kind {
            ExprKind::Column(_) => return None,
            ExprKind::Literal(value) => format!("literal {} {}", self.ty.kind.canonical(), value.canonical()),
            ExprKind::Cast { lenient, .. } => {
                let length = match self.ty.kind {
                    TypeKind::Char(length) | TypeKind::Binary(length) => format!(" ={length}"),
                    TypeKind::Varchar(length) | TypeKind::Varbinary(length) => format!(" <={length}"),
                    _ => String::new(),
                };
                format!("{}cast {}{length}", if *lenient { "try_" } else { "" }, self.ty.kind.canonical())
            }
            ExprKind::Arithmetic(op, ..) => arithmetic(*op).into(),
            ExprKind::Negate(_) => "negate".into(),
            ExprKind::Compare(op, ..) => comparison(*op).into(),
            ExprKind::And(_) => "and".into(),
            ExprKind::Or(_) => "or".into(),
            ExprKind::Not(_) => "not".into(),
            ExprKind::IsNull(_) => "is_null".into(),
            ExprKind::InList(_, values) => format!("in {}", listed(values, Value::canonical)),
            ExprKind::Case { .. } => "case".into(),
            ExprKind::Coalesce(_) => "coalesce".into(),
            ExprKind::Field(row, position) => format!("field {}", row.ty.kind.fields()[*position].name),
            ExprKind::Extract(field, _) => format!("extract {}", time_field(*field)),
            ExprKind::WindowStart { size, offset, .. } => format!("window_start {size} {offset}"),
            ExprKind::Call { function, .. } => format!("call {function}"),
            ExprKind::Apply { function, .. } => format!("apply {}", function.body.canonical_body()),
        })
    }

    /// The whole body of a user's function, with `$0` for its first parameter.
    fn canonical_body(&self) -> String {
        match self.canonical_step() {
            Some(step) => format!("{step}({})", listed(&self.operands(), |operand| operand.canonical_body())),
            None => format!("${}", self.as_column().unwrap_or_default()),
        }
    }
}

impl AggregateFunction {
    pub fn canonical(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::FirstRow => "first_row",
            Self::MinBy => "min_by",
            Self::MaxBy => "max_by",
            Self::Sum0 => "sum0",
            Self::VarPop => "var_pop",
            Self::VarSamp => "var_samp",
            Self::StddevPop => "stddev_pop",
            Self::StddevSamp => "stddev_samp",
            Self::Percentile => "percentile",
            Self::FirstValue => "first_value",
            Self::LastValue => "last_value",
            Self::SingleValue => "single_value",
            Self::ListAgg => "listagg",
            Self::ArrayAgg => "array_agg",
            Self::Collect => "collect",
            Self::JsonArrayAgg => "json_arrayagg",
            Self::JsonObjectAgg => "json_objectagg",
        }
    }
}

fn arithmetic(op: ArithmeticOp) -> &'static str {
    match op {
        ArithmeticOp::Add => "add",
        ArithmeticOp::Subtract => "subtract",
        ArithmeticOp::Multiply => "multiply",
        ArithmeticOp::Divide => "divide",
        ArithmeticOp::Remainder => "remainder",
    }
}

fn comparison(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Equal => "eq",
        CompareOp::NotEqual => "ne",
        CompareOp::Less => "lt",
        CompareOp::LessOrEqual => "le",
        CompareOp::Greater => "gt",
        CompareOp::GreaterOrEqual => "ge",
        CompareOp::Distinct => "distinct",
    }
}

fn time_field(field: TimeField) -> &'static str {
    match field {
        TimeField::Millennium => "millennium",
        TimeField::Century => "century",
        TimeField::Decade => "decade",
        TimeField::Year => "year",
        TimeField::IsoYear => "isoyear",
        TimeField::Quarter => "quarter",
        TimeField::Month => "month",
        TimeField::Week => "week",
        TimeField::Day => "day",
        TimeField::DayOfWeek => "dow",
        TimeField::IsoDayOfWeek => "isodow",
        TimeField::DayOfYear => "doy",
        TimeField::Hour => "hour",
        TimeField::Minute => "minute",
        TimeField::Second => "second",
        TimeField::Millisecond => "millisecond",
        TimeField::Microsecond => "microsecond",
        TimeField::Nanosecond => "nanosecond",
        TimeField::Epoch => "epoch",
    }
}

fn listed<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    items.iter().map(spell).collect::<Vec<_>>().join(",")
}
