//! Conversions between types; those to and from text are in `cast_text`.
//!
//! Besides the casts that users may write, arithmetic and comparison rely on a few more: a number
//! to an interval, an interval to the days of a DATE or the ticks of a timestamp, and a timestamp to
//! a DECIMAL of seconds.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};

use super::loops::{self, booleans, partial, values};
use super::time::moment;
use crate::arrays::{self, element_of, from_integers, integers, primitive};
use crate::calendar::{self, MILLIS_PER_DAY};
use crate::decimal::{self, Shape};
use crate::{Fault, Layout, Result, Type, TypeKind, Zone};

/// Whether `test` holds for a pair of scalars that a cast converts, at any depth.
fn any_part(from: &TypeKind, to: &TypeKind, test: fn(&TypeKind, &TypeKind) -> bool) -> bool {
    match (from.layout(), to.layout()) {
        (Layout::List, Layout::List) => any_part(&element_of(from).kind, &element_of(to).kind, test),
        (Layout::Struct, Layout::Struct) => {
            from.fields().iter().zip(to.fields()).any(|(from, to)| any_part(&from.ty.kind, &to.ty.kind, test))
        }
        (Layout::List, _) => any_part(&element_of(from).kind, to, test),
        (Layout::Struct, _) => from.fields().iter().any(|from| any_part(&from.ty.kind, to, test)),
        _ => *from != TypeKind::Null && from != to && test(from, to),
    }
}

pub(crate) fn can_fail(from: &TypeKind, to: &TypeKind) -> bool {
    any_part(from, to, |from, to| match (from, to) {
        _ if from.is_text() => !matches!(to.layout(), Layout::Text | Layout::Bytes),
        (TypeKind::Float | TypeKind::Double, TypeKind::Decimal { .. }) => true,
        (TypeKind::Timestamp(from), TypeKind::Timestamp(to))
        | (TypeKind::TimestampLtz(from), TypeKind::TimestampLtz(to)) => {
            // Cutting digits off rounds down, which the very first nanoseconds have no room for.
            let (source, target) = (calendar::ticks_per_second(*from), calendar::ticks_per_second(*to));
            target > source || (target == source && to < from && *to > 3)
        }
        _ => to.is_finer_than_millis(),
    })
}

pub(crate) fn depends_on_zone(from: &TypeKind, to: &TypeKind) -> bool {
    any_part(from, to, |from, to| is_instant(from) != is_instant(to) && !is_length(from, to))
}

/// Whether a value that is not NULL may become NULL, as one that overflows a DECIMAL does.
pub(crate) fn can_give_null(from: &TypeKind, to: &TypeKind) -> bool {
    let (TypeKind::Decimal { .. }, Some(target)) = (to, Shape::of(to)) else { return false };
    let source = if *from == TypeKind::Boolean { Some(Shape { precision: 1, scale: 0 }) } else { Shape::of(from) };
    !from.is_timestamp() && source.is_none_or(|source| !target.holds(source))
}

fn is_instant(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::TimestampLtz(_))
}

/// Whether the cast only changes how a length of time is written, so that no clock is involved.
fn is_length(from: &TypeKind, to: &TypeKind) -> bool {
    *from == TypeKind::IntervalDayTime || to.is_numeric()
}

pub(super) struct Cast {
    /// A value that cannot be converted gives NULL instead of an error.
    pub lenient: bool,
    pub zone: Zone,
}

impl Cast {
    pub fn apply(&self, array: &ArrayRef, from: &Type, to: &TypeKind) -> Result<ArrayRef> {
        match (from.layout(), to.layout()) {
            _ if from.kind == *to => Ok(array.clone()),
            _ if from.kind == TypeKind::Null => Ok(new_null_array(&to.clone().nullable().arrow(), array.len())),
            (_, Layout::Text) => Ok(self.write_text(array, from, to)),
            (_, Layout::Bytes) => Ok(super::cast_text::resize_bytes(array, to)),
            (Layout::Text, _) => self.read_text(array.as_string_view(), to),
            (_, Layout::List) => self.convert_lists(array, &element_of(&from.kind), &element_of(to).kind),
            (_, Layout::Struct) => self.convert_rows(array, &from.kind, to),
            _ => match *to {
                TypeKind::Date | TypeKind::Time(_) | TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => {
                    self.convert_times(array, &from.kind, to)
                }
                TypeKind::Decimal { precision, scale } => self.make_decimals(array, from, Shape { precision, scale }),
                _ => Ok(convert_numbers(array, &from.kind, to.layout())),
            },
        }
    }

    /// What becomes of a value that cannot be converted.
    pub fn refuse(&self, fault: impl FnOnce() -> Fault) -> Result<()> {
        if self.lenient { Ok(()) } else { Err(fault()) }
    }

    fn make_decimals(&self, array: &ArrayRef, from: &Type, to: Shape) -> Result<ArrayRef> {
        let (rows, nulls) = (array.len(), array.nulls());
        let (results, nulls) = match from.kind {
            TypeKind::Decimal { scale, .. } => {
                let source = values::<Decimal128Type>(array);
                partial(rows, nulls, |row| decimal::convert(source[row], scale, to), &|_| Ok(()))?
            }
            TypeKind::Float | TypeKind::Double => {
                let source = doubles(array, &from.kind);
                let missing = |row: usize| match source[row].is_finite() {
                    true => Ok(()),
                    false => self.refuse(|| self.unconvertible(array, row, from, &to.kind())),
                };
                partial(rows, nulls, |row| decimal::from_f64(source[row], to), &missing)?
            }
            _ => {
                let (source, scale) = (integers(array), from.kind.ticks_per_second().map_or(0, i64::ilog10) as u8);
                partial(rows, nulls, |row| decimal::convert(source[row].into(), scale, to), &|_| Ok(()))?
            }
        };
        Ok(primitive::<Decimal128Type>(results, nulls))
    }

    fn convert_times(&self, array: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
        let shifts = depends_on_zone(from, to) && !self.zone.is_utc();
        let precision = match (from, to) {
            (
                TypeKind::Timestamp(old) | TypeKind::TimestampLtz(old),
                TypeKind::Timestamp(new) | TypeKind::TimestampLtz(new),
            ) if old <= new && !shifts && from.ticks_per_second() == to.ticks_per_second() => {
                return Ok(array.clone());
            }
            (TypeKind::IntervalDayTime, TypeKind::Timestamp(new) | TypeKind::TimestampLtz(new)) => *new.max(&3),
            (_, TypeKind::Time(new) | TypeKind::Timestamp(new) | TypeKind::TimestampLtz(new)) => *new,
            _ => 0,
        };
        let source = integers(array);
        let convert = |row: usize| {
            let time = match moment(source[row], from) {
                time if !shifts => time,
                time if is_instant(to) => time.to_instant(&self.zone),
                time => time.to_wall(&self.zone),
            };
            match to {
                TypeKind::Date if *from == TypeKind::IntervalDayTime => Some(source[row] / MILLIS_PER_DAY),
                // Flink cuts toward 1970 here, so an earlier time after midnight gets the next day.
                TypeKind::Date if matches!(from, TypeKind::Timestamp(_)) => {
                    Some(time.days() + i64::from(time.days() < 0 && time.millis_of_day() > 0))
                }
                TypeKind::Date => Some(time.days()),
                TypeKind::Time(_) => Some(truncate_time(time.millis_of_day(), precision)),
                _ if to.is_finer_than_millis() => time.to_ticks(precision),
                // Milliseconds overflow only millions of years away, and wrap there as in Java.
                _ => Some(
                    time.seconds
                        .wrapping_mul(1_000)
                        .wrapping_add(truncate_time(time.millis_of_day() % 1_000, precision)),
                ),
            }
        };
        let missing = |_| self.refuse(|| Fault::timestamp_out_of_range(to));
        let (results, nulls) = partial(array.len(), array.nulls(), convert, &missing)?;
        Ok(from_integers(results, nulls, to.layout()))
    }

    /// Converts only the items that belong to a row: a slice or a NULL may hide others.
    fn convert_lists(&self, array: &ArrayRef, from: &Type, to: &TypeKind) -> Result<ArrayRef> {
        let lists = array.as_list::<i32>();
        let span = |row: usize| match lists.is_valid(row) {
            true => lists.value_offsets()[row] as u32..lists.value_offsets()[row + 1] as u32,
            false => 0..0,
        };
        let offsets = OffsetBuffer::<i32>::from_lengths((0..lists.len()).map(|row| span(row).len()));
        let items = take(lists.values(), &UInt32Array::from_iter_values((0..lists.len()).flat_map(span)), None)?;
        let converted = self.apply(&items, from, to)?;
        let failed = self.failures(&items, &converted, from, to).map(|failed| {
            NullBuffer::from_iter(
                offsets.windows(2).map(|ends| !(ends[0]..ends[1]).any(|at| failed.value(at as usize))),
            )
        });
        Ok(arrays::list(offsets, converted, NullBuffer::union(lists.nulls(), failed.as_ref())))
    }

    fn convert_rows(&self, array: &ArrayRef, from: &TypeKind, to: &TypeKind) -> Result<ArrayRef> {
        let (mut columns, mut nulls) = (Vec::new(), array.nulls().cloned());
        for (position, (from, to)) in from.fields().iter().zip(to.fields()).enumerate() {
            let column = loops::field(array.as_struct(), position)?;
            let converted = self.apply(&column, &from.ty, &to.ty.kind)?;
            let failed = self.failures(&column, &converted, &from.ty, &to.ty.kind);
            nulls = NullBuffer::union(nulls.as_ref(), failed.map(|failed| NullBuffer::new(!&failed)).as_ref());
            columns.push(converted);
        }
        Ok(arrays::row(columns, nulls, array.len()))
    }

    /// The parts that TRY_CAST could not convert, each of which makes its whole value NULL.
    fn failures(&self, before: &ArrayRef, after: &ArrayRef, from: &Type, to: &TypeKind) -> Option<BooleanBuffer> {
        let lost = after.nulls().filter(|_| self.lenient && can_fail(&from.kind, to))?;
        Some(&loops::valid(before.nulls(), before.len()) & &!lost.inner())
    }
}

/// Drops the digits of milliseconds that a precision has no room for.
pub(super) fn truncate_time(millis: i64, precision: u8) -> i64 {
    millis - millis % 10_i64.pow(3 - u32::from(precision.min(3)))
}

fn doubles(array: &dyn Array, kind: &TypeKind) -> Vec<f64> {
    match *kind {
        TypeKind::Float => values::<Float32Type>(array).iter().map(|value| f64::from(*value)).collect(),
        TypeKind::Double => values::<Float64Type>(array).to_vec(),
        TypeKind::Decimal { precision, scale } => values::<Decimal128Type>(array)
            .iter()
            .map(|value| decimal::to_f64(*value, Shape { precision, scale }))
            .collect(),
        _ => integers(array).iter().map(|value| *value as f64).collect(),
    }
}

/// As Java converts: a float saturates at INT or BIGINT, and everything else wraps.
fn convert_numbers(array: &dyn Array, from: &TypeKind, to: Layout) -> ArrayRef {
    let nulls = array.nulls().cloned();
    let is_real = matches!(from, TypeKind::Float | TypeKind::Double);
    let whole = match (from, to) {
        (_, Layout::Bool) => return booleans(doubles(array, from).iter().map(|value| *value != 0.0).collect(), nulls),
        (_, Layout::F64) => return primitive::<Float64Type>(doubles(array, from), nulls),
        // Going by way of a double would round twice.
        (TypeKind::BigInt, Layout::F32) => {
            return primitive::<Float32Type>(integers(array).iter().map(|value| *value as f32).collect(), nulls);
        }
        (_, Layout::F32) => {
            return primitive::<Float32Type>(doubles(array, from).iter().map(|value| *value as f32).collect(), nulls);
        }
        (_, Layout::I64) if is_real => doubles(array, from).iter().map(|value| *value as i64).collect(),
        _ if is_real => doubles(array, from).iter().map(|value| i64::from(*value as i32)).collect(),
        (TypeKind::Decimal { scale, .. }, _) => {
            values::<Decimal128Type>(array).iter().map(|value| (value / decimal::pow10(*scale)) as i64).collect()
        }
        _ => integers(array).into_owned(),
    };
    from_integers(whole, nulls, to)
}
