//! Aggregate calls and the shape of their accumulators.

use serde::{Deserialize, Serialize};

use crate::{Expr, Type, TypeKind};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// None for `COUNT(*)`.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    /// The argument in the first row to arrive, even if it is NULL.
    FirstRow,
    /// The first argument in the row whose second is least; the earlier row on a tie.
    MinBy,
    /// The first argument in the row whose second is greatest; the earlier row on a tie.
    MaxBy,
    /// A sum that is 0 where there are no values.
    Sum0,
    /// The argument of these four is a DOUBLE, whatever the type of the result.
    VarPop,
    VarSamp,
    StddevPop,
    StddevSamp,
    /// Takes a DOUBLE, a literal fraction or array of them, and a BIGINT weight.
    Percentile,
    FirstValue,
    LastValue,
    /// The argument in a group's one row. A second row fails the job.
    SingleValue,
    /// Takes a string and a literal separator.
    ListAgg,
    ArrayAgg,
    Collect,
    /// Takes an element as JSON text.
    JsonArrayAgg,
    /// Takes a key, and its member as JSON text, `"key":value`.
    JsonObjectAgg,
}

impl AggregateFunction {
    /// Whether it adds up a running sum and a count.
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Sum | Self::Sum0 | Self::Avg)
    }

    /// Whether it gives a value, and not NULL, for no rows.
    pub fn has_empty_result(self) -> bool {
        matches!(self, Self::Count | Self::Sum0 | Self::Collect | Self::JsonArrayAgg | Self::JsonObjectAgg)
    }
}

impl AggregateCall {
    /// The columns of a partial result, or `None` if this call cannot be computed in parts that
    /// arrive in any order.
    pub fn partial_types(&self, input_updates: bool) -> Option<Vec<Type>> {
        let count = TypeKind::BigInt.not_null();
        match self.function {
            _ if self.distinct || (input_updates && self.sums_floats()) => None,
            AggregateFunction::Count => Some(vec![count]),
            function if function.is_sum() => Some(vec![self.running_sum_type()?, count]),
            AggregateFunction::Min | AggregateFunction::Max if !input_updates => {
                Some(vec![self.ty.clone().with_nullable(true)])
            }
            _ => None,
        }
    }

    /// Whether it adds up floats, which cannot simply be subtracted again.
    pub fn sums_floats(&self) -> bool {
        self.function.is_sum() && self.running_sum_type().is_some_and(|sum| sum.kind == TypeKind::Double)
    }

    /// The type in which SUM and AVG add up. A decimal sum is NULL once it has overflowed.
    pub fn running_sum_type(&self) -> Option<Type> {
        Some(match self.arguments.first()?.ty.kind {
            TypeKind::Float | TypeKind::Double => TypeKind::Double.not_null(),
            TypeKind::Decimal { scale, .. } => TypeKind::Decimal { precision: 38, scale }.nullable(),
            _ => TypeKind::BigInt.not_null(),
        })
    }
}
