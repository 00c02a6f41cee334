//! The results that are made of all of a group's values.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int32Array, ListArray, StringViewBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use fuseline_expr::{AggregateCall, AggregateFunction, Fault, Result, Value};

use super::Entries;
use super::words::nulls_unless;

/// The longest string that a group may give.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// One result for each of so many groups, whose entries are adjacent and in the call's order.
pub fn finish(call: &AggregateCall, groups: usize, entries: &Entries) -> Result<ArrayRef> {
    let mut lengths = vec![0; groups];
    entries.owners.iter().for_each(|owner| lengths[*owner as usize] += 1);
    let runs = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end));
    let (values, counts) = (&entries.keys[entries.keys.len() - 1], entries.values[0].as_primitive::<Int64Type>());
    let constant = call.arguments.get(1).and_then(|argument| argument.as_literal());
    match (call.function, constant) {
        (AggregateFunction::ArrayAgg, _) => lists(call, &lengths, vec![values.clone()]),
        (AggregateFunction::Collect, _) => {
            let counts: Int32Array = counts.unary(|count| i32::try_from(count).unwrap_or(i32::MAX));
            lists(call, &lengths, vec![values.clone(), Arc::new(counts)])
        }
        (AggregateFunction::ListAgg, Some(Value::Text(separator))) => joined(call, runs, values, ["", separator, ""]),
        (AggregateFunction::JsonArrayAgg, _) => joined(call, runs, values, ["[", ",", "]"]),
        (AggregateFunction::JsonObjectAgg, _) => {
            check_keys(entries, counts.values())?;
            joined(call, runs, values, ["{", ",", "}"])
        }
        (AggregateFunction::Percentile, Some(fractions)) => {
            let (values, counts) = (values.as_primitive::<Float64Type>().values(), counts.values());
            let listed = if let Value::List(listed) = fractions { listed } else { std::slice::from_ref(fractions) };
            let is_list = matches!(fractions, Value::List(_));
            let mut found = Vec::new();
            for run in runs.filter(|run| !is_list || !run.is_empty()) {
                found.extend(listed.iter().map(|at| percentile(&values[run.clone()], &counts[run.clone()], at)));
            }
            let found = Arc::new(Float64Array::from(found));
            lengths.iter_mut().for_each(|length| *length = listed.len() * usize::from(*length > 0));
            if is_list { lists(call, &lengths, vec![found]) } else { Ok(found) }
        }
        _ => Err(Fault::internal(format!("{} cannot gather its values", call.function.name()))),
    }
}

/// Lists of items, or of rows if there are several columns. An empty one is NULL, if the call can be.
fn lists(call: &AggregateCall, lengths: &[usize], mut columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let DataType::List(item) = call.ty.arrow() else { return Err(Fault::internal("a gathered list has no items")) };
    if i32::try_from(columns[0].len()).is_err() {
        return Err(Fault::input(format!("{} has gathered more than 2,147,483,647 values", call.function.name())));
    }
    let items = match item.data_type() {
        DataType::Struct(fields) if columns.len() > 1 => Arc::new(StructArray::try_new(fields.clone(), columns, None)?),
        _ => columns.remove(0),
    };
    let nulls = nulls_unless(lengths.len(), |at| lengths[at] > 0 || !call.ty.nullable);
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths.iter().copied()), items, nulls)?))
}

fn joined(
    call: &AggregateCall,
    runs: impl Iterator<Item = Range<usize>>,
    parts: &ArrayRef,
    [open, separator, close]: [&str; 3],
) -> Result<ArrayRef> {
    let (parts, mut results, mut text) = (parts.as_string_view(), StringViewBuilder::new(), String::new());
    for run in runs {
        text.replace_range(.., open);
        for (position, at) in run.clone().filter(|at| parts.is_valid(*at)).enumerate() {
            text.extend([if position == 0 { "" } else { separator }, parts.value(at)]);
            if text.len() > MAX_TEXT_BYTES {
                return Err(Fault::input(format!("the result of {} is longer than 1 GiB", call.function.name()))
                    .advise("group by more keys, or in windows"));
            }
        }
        text.push_str(close);
        results.append_option((!run.is_empty() || !call.ty.nullable).then_some(&text));
    }
    Ok(Arc::new(results.finish()))
}

/// The members that are absent, being NULL, follow any other of their key.
fn check_keys(entries: &Entries, counts: &[i64]) -> Result<()> {
    let (keys, members) = (entries.keys[0].as_string_view(), &entries.keys[1]);
    let follows_same = |at: usize| entries.owners[at - 1] == entries.owners[at] && keys.value(at - 1) == keys.value(at);
    match (0..keys.len()).find(|at| members.is_valid(*at) && (counts[*at] > 1 || *at > 0 && follows_same(*at))) {
        Some(at) => {
            let key: String = keys.value(at).chars().take(40).collect();
            Err(Fault::input(format!("JSON_OBJECTAGG was given the key {key:?} twice"))
                .advise("aggregate by the key first, so that each has one value"))
        }
        None => Ok(()),
    }
}

/// Interpolates between the two nearest of the sorted values, by Flink's formula.
fn percentile(values: &[f64], counts: &[i64], fraction: &Value) -> Option<f64> {
    let Value::Float(fraction) = fraction else { return None };
    let total: f64 = counts.iter().map(|count| *count as f64).sum();
    let position = fraction * (total - 1.0) + 1.0;
    let at = |rank: f64| {
        let mut reached =
            counts.iter().scan(0.0, |reached, count| Some(*reached + *count as f64).inspect(|it| *reached = *it));
        reached.position(|reached| reached >= rank).map_or(values.last(), |at| values.get(at)).copied()
    };
    let (lower, higher) = (at(position.floor())?, at(position.ceil())?);
    if lower == higher {
        return Some(lower);
    }
    Some((position.ceil() - position) * lower + (position - position.floor()) * higher)
}
