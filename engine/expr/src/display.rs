//! Shows expressions as SQL, with no more parentheses and casts than they need.

use std::fmt::{self, Display, Formatter};

use crate::calendar::MILLIS_PER_DAY;
use crate::decimal::Shape;
use crate::{
    AggregateCall, AggregateFunction, ArithmeticOp, CompareOp, Expr, ExprKind, Field, TimeField, Type, TypeKind, Value,
    Zone, build, text,
};

/// How many constants of an IN list are shown.
const LISTED_VALUES: usize = 20;

/// How tightly an expression binds its operands, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Or,
    And,
    Not,
    Test,
    Sum,
    Product,
    Sign,
    Atom,
}

impl Expr {
    /// `columns` are those of the input.
    pub fn display<'a>(&'a self, columns: &'a [Field]) -> impl Display + 'a {
        Shown { expr: as_written(self), columns, least: Binding::Or }
    }
}

impl AggregateCall {
    /// The column that it gives, named by its SQL.
    pub fn result(&self, columns: &[Field]) -> Field {
        Field::new(self.display(columns).to_string(), self.ty.clone())
    }

    pub fn display<'a>(&'a self, columns: &'a [Field]) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let distinct = if self.distinct { "DISTINCT " } else { "" };
            let star = if self.arguments.is_empty() { "*" } else { "" };
            let arguments = joined(&self.arguments, ", ", |argument| argument.display(columns));
            write!(f, "{}({distinct}{star}{arguments})", self.function.name())?;
            self.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {})", filter.display(columns)))
        })
    }
}

struct Shown<'a> {
    expr: &'a Expr,
    columns: &'a [Field],
    /// Anything looser goes in parentheses.
    least: Binding,
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if binding(self.expr) < self.least {
            return write!(f, "({})", self.operand(self.expr, Binding::Or));
        }
        let plain = |expr| self.operand(expr, Binding::Or);
        let tested = |expr| self.operand(expr, Binding::Sum);
        match &self.expr.kind {
            ExprKind::Column(index) => match self.columns.get(*index) {
                Some(column) => identifier(&column.name).fmt(f),
                None => write!(f, "${index}"),
            },
            ExprKind::Literal(value) => literal(value, &self.expr.ty).fmt(f),
            ExprKind::Cast { input, lenient } => {
                write!(f, "{}CAST({} AS {})", if *lenient { "TRY_" } else { "" }, plain(input), self.expr.ty.kind)
            }
            ExprKind::Arithmetic(op, left, right) => self.write_arithmetic(f, *op, left, right),
            ExprKind::Negate(input) => write!(f, "-{}", self.operand(input, Binding::Atom)),
            ExprKind::Compare(op, left, right) => {
                write!(f, "{} {op} {}", tested(beside(left, right)), tested(beside(right, left)))
            }
            ExprKind::And(terms) => joined(terms, " AND ", |term| self.operand(term, Binding::Not)).fmt(f),
            ExprKind::Or(terms) => joined(terms, " OR ", |term| self.operand(term, Binding::And)).fmt(f),
            ExprKind::Not(input) => match &input.kind {
                ExprKind::IsNull(input) => write!(f, "{} IS NOT NULL", tested(input)),
                _ => write!(f, "NOT {}", self.operand(input, Binding::Sign)),
            },
            ExprKind::IsNull(input) => write!(f, "{} IS NULL", tested(input)),
            ExprKind::InList(input, values) => {
                let (listed, more) = values.split_at(values.len().min(LISTED_VALUES));
                write!(f, "{} IN ({}", tested(input), joined(listed, ", ", |value| literal(value, &input.ty)))?;
                if more.is_empty() { f.write_str(")") } else { write!(f, ", and {} more)", more.len()) }
            }
            ExprKind::Case { branches, otherwise } => {
                f.write_str("CASE")?;
                branches.iter().try_for_each(|(when, then)| write!(f, " WHEN {} THEN {}", plain(when), plain(then)))?;
                write!(f, " ELSE {} END", plain(otherwise))
            }
            ExprKind::Coalesce(values) => write!(f, "COALESCE({})", joined(values, ", ", plain)),
            ExprKind::Field(row, position) => {
                write!(f, "{}.{}", self.operand(row, Binding::Atom), identifier(&row.ty.kind.fields()[*position].name))
            }
            ExprKind::Extract(field, input) => write!(f, "EXTRACT({field} FROM {})", plain(input)),
            ExprKind::WindowStart { time, size, offset } => {
                write!(f, "WINDOW_START({}, {}", plain(time), duration(*size))?;
                if *offset == 0 { f.write_str(")") } else { write!(f, ", {})", duration(*offset)) }
            }
            ExprKind::Apply { function, arguments } => {
                write!(f, "{}({})", identifier(&function.name), joined(arguments, ", ", plain))
            }
            ExprKind::Call { function, arguments } if function == "LIKE" => {
                write!(f, "{} LIKE {}", tested(&arguments[0]), joined(&arguments[1..], " ESCAPE ", tested))
            }
            ExprKind::Call { function, arguments } => write!(f, "{function}({})", joined(arguments, ", ", plain)),
        }
    }
}

impl<'a> Shown<'a> {
    fn operand(&self, expr: &'a Expr, least: Binding) -> Self {
        Self { expr: as_written(expr), columns: self.columns, least }
    }

    /// An interval that was converted to the type of the time it moves is shown as it was written.
    fn write_arithmetic(&self, f: &mut Formatter, op: ArithmeticOp, left: &'a Expr, right: &'a Expr) -> fmt::Result {
        let own = binding(self.expr);
        let tighter = if own == Binding::Sum { Binding::Product } else { Binding::Sign };
        write!(f, "{} {op} ", self.operand(beside(left, right), own))?;
        match (&right.kind, &right.ty.kind, right.ty.kind.ticks_per_second()) {
            (ExprKind::Literal(Value::Int(days)), TypeKind::Date, _) => duration(days * MILLIS_PER_DAY).fmt(f),
            (ExprKind::Literal(Value::Int(ticks)), _, Some(unit)) => duration(ticks / (unit / 1_000)).fmt(f),
            (ExprKind::Cast { input, .. }, TypeKind::Date, _) | (ExprKind::Cast { input, .. }, _, Some(_)) => {
                self.operand(input, tighter).fmt(f)
            }
            _ => self.operand(beside(right, left), tighter).fmt(f),
        }
    }
}

/// Leaves out the cast that gives a remainder the type of its divisor.
fn as_written(expr: &Expr) -> &Expr {
    let ExprKind::Cast { input, lenient: false } = &expr.kind else { return expr };
    let ExprKind::Arithmetic(ArithmeticOp::Remainder, _, divisor) = &input.kind else { return expr };
    let of_divisor = match &divisor.kind {
        ExprKind::Literal(Value::Int(number)) => expr.ty.kind == TypeKind::Int && i32::try_from(*number).is_ok(),
        ExprKind::Cast { input, .. } => input.ty.kind == expr.ty.kind && input.ty.kind.is_integer(),
        _ => false,
    };
    if of_divisor && input.ty.kind.is_integer() { input } else { expr }
}

/// One side of an operator, without a cast between numbers that the `other` side implies.
fn beside<'a>(side: &'a Expr, other: &Expr) -> &'a Expr {
    let ExprKind::Cast { input, lenient: false } = &side.kind else { return side };
    // The digits of a constant do not show which integer type it has.
    let shows_type = !matches!(other.kind, ExprKind::Cast { .. } | ExprKind::Literal(Value::Int(_)));
    let implied = match build::common_type(&[input.ty.clone(), other.ty.clone()]).map(|common| common.kind) {
        Ok(TypeKind::Decimal { .. }) => Shape::of(&input.ty.kind).map(Shape::kind),
        common => common.ok(),
    };
    if shows_type && input.ty.kind.is_numeric() && implied.as_ref() == Some(&side.ty.kind) { input } else { side }
}

fn binding(expr: &Expr) -> Binding {
    match &expr.kind {
        ExprKind::Or(_) => Binding::Or,
        ExprKind::And(_) => Binding::And,
        ExprKind::Not(_) => Binding::Not,
        ExprKind::Compare(..) | ExprKind::IsNull(_) | ExprKind::InList(..) => Binding::Test,
        ExprKind::Arithmetic(ArithmeticOp::Add | ArithmeticOp::Subtract, ..) => Binding::Sum,
        ExprKind::Arithmetic(..) => Binding::Product,
        ExprKind::Call { function, .. } if function == "LIKE" => Binding::Test,
        ExprKind::Negate(_) | ExprKind::Literal(_) => Binding::Sign,
        _ => Binding::Atom,
    }
}

fn joined<'a, T, D: Display>(items: &'a [T], separator: &'a str, show: impl Fn(&'a T) -> D) -> impl Display {
    fmt::from_fn(move |f| {
        let separator = |position| if position == 0 { "" } else { separator };
        items.iter().enumerate().try_for_each(|(position, item)| write!(f, "{}{}", separator(position), show(item)))
    })
}

fn identifier(name: &str) -> impl Display {
    let plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '$'));
    fmt::from_fn(move |f| if plain { f.write_str(name) } else { write!(f, "`{}`", name.replace('`', "``")) })
}

/// An instant is shown in UTC.
fn literal(value: &Value, ty: &Type) -> String {
    let mut written = Vec::new();
    text::write_value(&mut written, &Value::to_array(std::slice::from_ref(value), ty), 0, ty, &Zone::utc());
    let written = String::from_utf8_lossy(&written);
    match (value, &ty.kind) {
        (Value::Int(millis), TypeKind::IntervalDayTime) => duration(*millis),
        (Value::Int(months), TypeKind::IntervalYearMonth) => format!("INTERVAL '{months}' MONTH"),
        (Value::Int(_), TypeKind::Date) => format!("DATE '{written}'"),
        (Value::Int(_), TypeKind::Time(_)) => format!("TIME '{written}'"),
        (Value::Int(_), TypeKind::Timestamp(_)) => format!("TIMESTAMP '{written}'"),
        (Value::Int(_), TypeKind::TimestampLtz(_)) => format!("TIMESTAMP '{written} UTC'"),
        (Value::Text(_), _) => format!("'{}'", written.replace('\'', "''")),
        _ => written.into_owned(),
    }
}

/// In the largest unit that divides it.
fn duration(millis: i64) -> String {
    let units = [(MILLIS_PER_DAY, "DAY"), (3_600_000, "HOUR"), (60_000, "MINUTE"), (1_000, "SECOND")];
    match units.into_iter().find(|(length, _)| millis % length == 0) {
        Some((length, unit)) => format!("INTERVAL '{}' {unit}", millis / length),
        None => {
            let seconds =
                literal(&Value::Decimal(millis.into()), &TypeKind::Decimal { precision: 19, scale: 3 }.not_null());
            format!("INTERVAL '{seconds}' SECOND")
        }
    }
}

impl AggregateFunction {
    pub fn name(self) -> String {
        self.canonical().to_ascii_uppercase()
    }
}

impl Display for ArithmeticOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}

impl Display for CompareOp {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Distinct => "IS DISTINCT FROM",
        })
    }
}

impl Display for TimeField {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::DayOfWeek => f.write_str("DOW"),
            Self::IsoDayOfWeek => f.write_str("ISODOW"),
            Self::DayOfYear => f.write_str("DOY"),
            other => f.write_str(&format!("{other:?}").to_uppercase()),
        }
    }
}
