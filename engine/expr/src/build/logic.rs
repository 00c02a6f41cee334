//! Three-valued logic, and choosing among values.

use super::cast::convert;
use super::{Built, common_type, compare, strict};
use crate::{CompareOp, Expr, ExprKind, Type, TypeError, TypeKind, Value};

pub fn and(terms: Vec<Expr>) -> Built {
    junction(terms, true)
}

pub fn or(terms: Vec<Expr>) -> Built {
    junction(terms, false)
}

/// Takes over the first term's list, so that a chain built from the left costs linear time.
fn junction(terms: Vec<Expr>, is_and: bool) -> Built {
    let mut flat = Vec::new();
    let mut nullable = false;
    for term in terms {
        let term = condition(term, if is_and { "AND" } else { "OR" })?;
        nullable |= term.ty.nullable;
        match (term.kind, is_and) {
            (ExprKind::And(inner), true) | (ExprKind::Or(inner), false) if flat.is_empty() => flat = inner,
            (ExprKind::And(inner), true) | (ExprKind::Or(inner), false) => flat.extend(inner),
            (kind, _) => flat.push(Expr { kind, ty: term.ty }),
        }
    }
    if flat.len() <= 1 {
        return Ok(flat.pop().unwrap_or_else(|| truth(is_and)));
    }
    let kind = if is_and { ExprKind::And(flat) } else { ExprKind::Or(flat) };
    Ok(Expr { kind, ty: Type { kind: TypeKind::Boolean, nullable } })
}

pub fn not(input: Expr) -> Built {
    Ok(match condition(input, "NOT")? {
        Expr { kind: ExprKind::Not(inner), .. } => *inner,
        input => strict(ExprKind::Not(Box::new(input)), TypeKind::Boolean),
    })
}

pub fn is_null(input: Expr) -> Built {
    Ok(Expr { kind: ExprKind::IsNull(Box::new(input)), ty: TypeKind::Boolean.not_null() })
}

/// `IS TRUE` or `IS FALSE`, which are never NULL.
pub fn is_truth(input: Expr, expected: bool) -> Built {
    let input = condition(input, if expected { "IS TRUE" } else { "IS FALSE" })?;
    not(compare(CompareOp::Distinct, input, truth(expected))?)
}

pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Built {
    let otherwise = otherwise.unwrap_or_else(|| Expr::literal(Value::Null, TypeKind::Null));
    let results = branches.iter().map(|(_, result)| result).chain([&otherwise]);
    let ty = common_type(&results.map(|result| result.ty.clone()).collect::<Vec<_>>())?;
    let branch = |(when, then)| Ok((condition(when, "WHEN")?, convert(then, ty.kind.clone())));
    let branches = branches.into_iter().map(branch).collect::<Result<_, TypeError>>()?;
    Ok(Expr { kind: ExprKind::Case { branches, otherwise: Box::new(convert(otherwise, ty.kind.clone())) }, ty })
}

pub fn coalesce(values: Vec<Expr>) -> Built {
    let kind = common_type(&values.iter().map(|value| value.ty.clone()).collect::<Vec<_>>())?.kind;
    let mut values: Vec<_> = values.into_iter().map(|value| convert(value, kind.clone())).collect();
    if values.len() <= 1 {
        return values.pop().ok_or_else(|| TypeError::new("COALESCE takes at least 1 argument"));
    }
    let nullable = values.iter().all(|value| value.ty.nullable);
    Ok(Expr { kind: ExprKind::Coalesce(values), ty: Type { kind, nullable } })
}

fn truth(value: bool) -> Expr {
    Expr::literal(Value::Bool(value), TypeKind::Boolean)
}

pub(super) fn condition(input: Expr, user: &str) -> Built {
    match &input.ty.kind {
        TypeKind::Boolean | TypeKind::Null => Ok(convert(input, TypeKind::Boolean)),
        other => Err(TypeError::new(format!("{user} needs a BOOLEAN, but was given {other}"))
            .advise("write a comparison, such as value <> 0")),
    }
}
