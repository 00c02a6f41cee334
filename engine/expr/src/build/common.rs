//! The narrowest type that holds the values of several others.

use crate::decimal::{MAX_PRECISION, Shape};
use crate::eval::cast::can_give_null;
use crate::{Field, Type, TypeError, TypeKind};

pub fn common_type(types: &[Type]) -> Result<Type, TypeError> {
    let Some((first, rest)) = types.split_first() else { return Ok(TypeKind::Null.nullable()) };
    rest.iter().try_fold(first.clone(), |common, next| {
        unite(&common, next).ok_or_else(|| {
            TypeError::new(format!("{} and {} have no common type", common.kind, next.kind))
                .advise("convert one of them with CAST(value AS type)")
        })
    })
}

fn unite(left: &Type, right: &Type) -> Option<Type> {
    let kind = unite_kinds(&left.kind, &right.kind)?;
    let nullable = [left, right].iter().any(|side| side.nullable || can_give_null(&side.kind, &kind));
    Some(Type { kind, nullable })
}

pub(super) fn unite_kinds(left: &TypeKind, right: &TypeKind) -> Option<TypeKind> {
    use TypeKind::*;
    let inner = |left, right| unite(left, right).map(Box::new);
    Some(match (left, right) {
        (Null, other) | (other, Null) => other.clone(),
        (Array(left), Array(right)) => Array(inner(left, right)?),
        (Multiset(left), Multiset(right)) => Multiset(inner(left, right)?),
        (Map(key, value), Map(other_key, other_value)) => Map(inner(key, other_key)?, inner(value, other_value)?),
        (Row(left), Row(right)) if left.len() == right.len() => {
            let field = |(left, right): (&Field, &Field)| Some(Field::new(&left.name, unite(&left.ty, &right.ty)?));
            Row(left.iter().zip(right).map(field).collect::<Option<_>>()?)
        }
        _ if left == right => left.clone(),
        (Char(left) | Varchar(left), Char(right) | Varchar(right)) => Varchar(*left.max(right)),
        (Binary(left) | Varbinary(left), Binary(right) | Varbinary(right)) => Varbinary(*left.max(right)),
        (Time(left), Time(right)) => Time(*left.max(right)),
        (Timestamp(left), Timestamp(right)) => Timestamp(*left.max(right)),
        (Timestamp(left) | TimestampLtz(left), Timestamp(right) | TimestampLtz(right)) => {
            TimestampLtz(*left.max(right))
        }
        (Float, other) | (other, Float) if other.is_integer() => Float,
        (Float | Double, other) | (other, Float | Double) if other.is_numeric() => Double,
        _ => {
            let (a, b) = (Shape::of(left)?, Shape::of(right)?);
            if left.is_integer() && right.is_integer() {
                return Some(if a.precision > b.precision { left } else { right }.clone());
            }
            let digits = a.integer_digits().max(b.integer_digits());
            let scale = a.scale.max(b.scale).min(MAX_PRECISION - digits);
            Decimal { precision: digits + scale, scale }
        }
    })
}
