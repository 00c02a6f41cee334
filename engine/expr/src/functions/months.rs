//! Adding months, which is what an INTERVAL YEAR TO MONTH does to a time.

use arrow::array::ArrayRef;

use super::Operand;
use super::declare::{Function, Parameter, function};
use super::operand::for_rows;
use crate::arrays::{from_integers, integers};
use crate::calendar::{self, Moment, SECONDS_PER_DAY};
use crate::{Fault, Result, TypeKind, Zone, build};

pub(super) fn functions() -> Vec<Function> {
    let summary = "The same day of a later month, or that month's last day if it is too short.";
    vec![
        function("ADD_MONTHS(time, months)", &[Parameter::Any, Parameter::Integer], summary)
            .example("ADD_MONTHS(DATE '2024-01-31', 1)", "2024-02-29")
            .typed(|mut call| match call.arguments[0].ty.kind.clone() {
                TypeKind::Null => build::cast(call.arguments.swap_remove(0), TypeKind::Date),
                kind if kind == TypeKind::Date || kind.is_timestamp() => Ok(call.returning(kind)),
                _ => Err(call.wrong(0, "a DATE or a timestamp")),
            })
            .prepared(|site| {
                let (kind, zone) = (site.ty.kind.clone(), site.context.zone.clone());
                Ok(Box::new(move |operands: &[Operand], rows| add_months(operands, rows, &kind, &zone)))
            })
            .fallible(),
    ]
}

fn add_months(operands: &[Operand], rows: usize, kind: &TypeKind, zone: &Zone) -> Result<ArrayRef> {
    let (times, months) = (integers(&operands[0].array), integers(&operands[1].array));
    let mut results = vec![0; rows];
    let nulls = for_rows(operands, rows, |row, valid| {
        if valid {
            let moved = shift(times[operands[0].index(row)], months[operands[1].index(row)], kind, zone);
            results[row] = moved.ok_or_else(|| Fault::timestamp_out_of_range(kind))?;
        }
        Ok(valid)
    })?;
    Ok(from_integers(results, nulls, kind.layout()))
}

/// An instant moves on the wall clock.
fn shift(time: i64, months: i64, kind: &TypeKind, zone: &Zone) -> Option<i64> {
    let months = i64::from(i32::try_from(months).ok()?);
    let moved = |wall: Moment| {
        let days = calendar::add_months(wall.days(), months) - wall.days();
        Moment { seconds: wall.seconds + days * SECONDS_PER_DAY, ..wall }
    };
    match *kind {
        TypeKind::Timestamp(precision) => moved(Moment::from_ticks(time, precision)).to_ticks(precision),
        TypeKind::TimestampLtz(precision) => {
            moved(Moment::from_ticks(time, precision).to_wall(zone)).to_instant(zone).to_ticks(precision)
        }
        _ => i32::try_from(calendar::add_months(time, months)).ok().map(i64::from),
    }
}
