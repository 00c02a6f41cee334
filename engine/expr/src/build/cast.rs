//! Which conversions are allowed, when asked for and when implied.

use super::Built;
use crate::eval::cast::{can_give_null, depends_on_zone};
use crate::fold::evaluate_constant;
use crate::{Context, Expr, ExprKind, Field, Layout, Type, TypeError, TypeKind};

/// The longest CHAR or BINARY that values are padded to, as every row takes that much room.
const MAX_PADDED_LENGTH: u32 = 65_536;

pub fn cast(input: Expr, to: TypeKind) -> Built {
    check_explicit(&input.ty.kind, &to)?;
    Ok(convert(input, to))
}

/// A cast that gives NULL where CAST would fail.
pub fn try_cast(input: Expr, to: TypeKind) -> Built {
    check_explicit(&input.ty.kind, &to)?;
    Ok(conversion(input, to, true))
}

/// Converts to a type that [`common_type`](super::common_type) gave. Nullability stays the input's.
pub fn coerce(input: Expr, to: &Type) -> Built {
    cast(input, to.kind.clone())
}

/// Converts a value for a column of a table, as INSERT does.
pub fn assign(input: Expr, to: &Type) -> Built {
    let from = &input.ty.kind;
    if allows(from, &to.kind, is_assignable) {
        check_padding(from, &to.kind)?;
        return Ok(convert(input, to.kind.clone()));
    }
    let error = TypeError::new(format!("{from} cannot be stored as {}", to.kind));
    let castable = allows(from, &to.kind, is_castable);
    Err(if castable { error.advise(format!("convert it with CAST(value AS {})", to.kind)) } else { error })
}

/// A cast that is not checked: arithmetic on times needs some that users may not write.
pub(super) fn convert(input: Expr, to: TypeKind) -> Expr {
    conversion(input, to, false)
}

fn conversion(input: Expr, to: TypeKind, lenient: bool) -> Expr {
    let mut ty = result_type(&input.ty, to);
    if ty.kind == input.ty.kind {
        return input;
    }
    ty.nullable |= lenient;
    let foldable =
        input.as_literal().is_some_and(|value| value.is_null() || !depends_on_zone(&input.ty.kind, &ty.kind));
    let cast = Expr { kind: ExprKind::Cast { input: Box::new(input), lenient }, ty };
    foldable.then(|| evaluate_constant(&cast, &Context::default())).flatten().unwrap_or(cast)
}

/// The target, made nullable at every level where a NULL may arrive.
fn result_type(from: &Type, to: TypeKind) -> Type {
    let inner = |from: &Type, to: Type| {
        let result = result_type(from, to.kind);
        Type { nullable: result.nullable || to.nullable, ..result }
    };
    let nullable = from.nullable || can_give_null(&from.kind, &to);
    let kind = match (&from.kind, to) {
        (TypeKind::Array(from), TypeKind::Array(to)) => TypeKind::Array(inner(from, *to).into()),
        (TypeKind::Multiset(from), TypeKind::Multiset(to)) => TypeKind::Multiset(inner(from, *to).into()),
        (TypeKind::Map(from_key, from_value), TypeKind::Map(key, value)) => {
            TypeKind::Map(inner(from_key, *key).into(), inner(from_value, *value).into())
        }
        (TypeKind::Row(from), TypeKind::Row(to)) => {
            TypeKind::Row(from.iter().zip(to).map(|(from, to)| Field::new(to.name, inner(&from.ty, to.ty))).collect())
        }
        (_, to) => to,
    };
    Type { kind, nullable }
}

fn check_explicit(from: &TypeKind, to: &TypeKind) -> Result<(), TypeError> {
    if allows(from, to, is_castable) {
        return check_padding(from, to);
    }
    let error = TypeError::new(format!("cannot cast {from} to {to}"));
    Err(if from.is_timestamp() && to.is_numeric() {
        error.advise("EXTRACT(EPOCH FROM value) gives the seconds since 1970")
    } else if from.is_numeric() && to.is_timestamp() {
        error.advise("use TO_TIMESTAMP_LTZ(seconds, 0) or TO_TIMESTAMP_LTZ(milliseconds, 3)")
    } else {
        error
    })
}

fn check_padding(from: &TypeKind, to: &TypeKind) -> Result<(), TypeError> {
    if allows(from, to, |_, to| !matches!(*to, TypeKind::Char(n) | TypeKind::Binary(n) if n > MAX_PADDED_LENGTH)) {
        return Ok(());
    }
    Err(TypeError::new(format!("cannot pad values to {to}: the longest length is {MAX_PADDED_LENGTH}"))
        .advise("use STRING or BYTES, which are not padded"))
}

/// Applies a rule for scalars to the parts of nested types.
fn allows(from: &TypeKind, to: &TypeKind, rule: fn(&TypeKind, &TypeKind) -> bool) -> bool {
    use TypeKind::*;
    let inner = |from: &Type, to: &Type| allows(&from.kind, &to.kind, rule);
    match (from, to) {
        (Null, _) => true,
        (Array(from), Array(to)) | (Multiset(from), Multiset(to)) => inner(from, to),
        (Map(from_key, from_value), Map(key, value)) => inner(from_key, key) && inner(from_value, value),
        (Row(from), Row(to)) => from.len() == to.len() && from.iter().zip(to).all(|(from, to)| inner(&from.ty, &to.ty)),
        _ => from == to || rule(from, to),
    }
}

fn is_assignable(from: &TypeKind, to: &TypeKind) -> bool {
    use TypeKind::*;
    match (from, to) {
        (TinyInt, SmallInt) | (TinyInt | SmallInt, Int) | (TinyInt | SmallInt | Int, BigInt) => true,
        (Double, Float) => false,
        (_, Float | Double | Decimal { .. }) => from.is_numeric(),
        (Time(_), Time(_)) | (Timestamp(_), Date | Time(_)) => true,
        (_, Timestamp(_) | TimestampLtz(_)) => from.is_timestamp(),
        _ => from.layout() == to.layout() && matches!(to.layout(), Layout::Text | Layout::Bytes),
    }
}

fn is_castable(from: &TypeKind, to: &TypeKind) -> bool {
    use TypeKind::*;
    let number_or_truth = |kind: &TypeKind| kind.is_numeric() || *kind == Boolean;
    match (from, to) {
        (_, Char(_) | Varchar(_)) => true,
        (Char(_) | Varchar(_), Date | Time(_) | Timestamp(_) | TimestampLtz(_) | Binary(_) | Varbinary(_)) => true,
        (Char(_) | Varchar(_), _) => number_or_truth(to),
        (Date | Time(_), Timestamp(_) | TimestampLtz(_)) | (TimestampLtz(_), Date | Time(_)) => true,
        (IntervalYearMonth, Int | BigInt) | (IntervalDayTime, BigInt) => true,
        (Int | BigInt, IntervalYearMonth | IntervalDayTime) => true,
        _ => (number_or_truth(from) && number_or_truth(to)) || is_assignable(from, to),
    }
}
