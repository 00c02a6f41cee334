//! Making maps, and taking them apart.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;

use super::array_functions::element_type;
use super::declare::Parameter::{Any, Text};
use super::declare::{Call, Function, Site, function};
use super::java_regex::JavaRegex;
use super::lists::{Lists, check_items, concatenate, into_maps, select, unify};
use super::operand::{for_rows, with_operands};
use super::output::Parts;
use super::prepared::{Prepared, check_pattern};
use super::{Kernel, Operand};
use crate::{Expr, Fault, Field, Result, Type, TypeError, TypeKind, arrays};

pub(super) fn functions() -> Vec<Function> {
    let listed = |usage, summary, element: fn(Type, Type) -> Type| {
        function(usage, &[Any], summary).typed(move |call| {
            let (key, value) = parts(&call)?;
            Ok(call.returning(TypeKind::Array(Box::new(element(key, value)))))
        })
    };
    let entry = |key, value| TypeKind::Row(vec![Field::new("key", key), Field::new("value", value)]).nullable();
    vec![
        listed("MAP_KEYS(map)", "The keys, as an array.", |key, _| key)
            .example("MAP_KEYS(MAP['a', 1, 'b', 2])", "[a, b]")
            .kernel(|operands, rows| column(operands, rows, 0)),
        listed("MAP_VALUES(map)", "The values, as an array.", |_, value| value)
            .example("MAP_VALUES(MAP['a', 1, 'b', 2])", "[1, 2]")
            .kernel(|operands, rows| column(operands, rows, 1)),
        listed("MAP_ENTRIES(map)", "An array of rows with the fields `key` and `value`.", entry)
            .example("MAP_ENTRIES(MAP['a', 1])", "[(a, 1)]")
            .kernel(|operands, rows| operands[0].expanded(rows)),
        function("MAP_FROM_ARRAYS(keys, values)", &[Any], "A map. Arrays of unequal length fail the job.")
            .example("MAP_FROM_ARRAYS(ARRAY['a', 'b'], ARRAY[1, 2])", "{a=1, b=2}")
            .typed(|call| {
                let kind = TypeKind::Map(Box::new(element_type(&call, 0)?), Box::new(element_type(&call, 1)?));
                Ok(call.returning(kind))
            })
            .fallible()
            .kernel(from_arrays),
        function("MAP_UNION(map[, ...])", &[Any], "The entries of all. Of equal keys, the last one counts.")
            .example("MAP_UNION(MAP['a', 1, 'b', 2], MAP['b', 3])", "{a=1, b=3}")
            .typed(|mut call| {
                let common = unify(&mut call, 0, 1)?;
                parts(&call).map(|_| call.with_type(common))
            })
            .fallible()
            .kernel(|operands, rows| into_maps(concatenate(operands, rows)?)),
        function("STR_TO_MAP(text[, between_entries[, after_key]])", &[Text], STR_TO_MAP)
            .example("STR_TO_MAP('a=1,b')", "{a=1, b=NULL}")
            .typed(type_from_text)
            .fallible()
            .prepared(from_text),
    ]
}

const STR_TO_MAP: &str = "A map of strings. The separators are regular expressions, `,` and `=` by default.";

fn parts(call: &Call) -> Result<(Type, Type), TypeError> {
    match &call.arguments[0].ty.kind {
        TypeKind::Map(key, value) => Ok(((**key).clone(), (**value).clone())),
        _ => Err(call.wrong(0, "a MAP")),
    }
}

fn column(operands: &[Operand], rows: usize, at: usize) -> Result<ArrayRef> {
    let maps = operands[0].expanded(rows)?;
    let maps = maps.as_list::<i32>();
    Ok(arrays::list(maps.offsets().clone(), maps.values().as_struct().column(at).clone(), maps.nulls().cloned()))
}

fn from_arrays(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let lists = [Lists::new(&operands[0]), Lists::new(&operands[1])];
    for_rows(operands, rows, |row, valid| match lists.each_ref().map(|lists| lists.at(row).len()) {
        [keys, values] if valid && keys != values => {
            Err(Fault::input(format!("MAP_FROM_ARRAYS was given {keys} keys and {values} values"))
                .advise("compare their CARDINALITY in a CASE first"))
        }
        _ => Ok(valid),
    })?;
    let packed = |lists: &Lists| select(lists.items(), operands, rows, |row, chosen| chosen.extend(lists.at(row)));
    let (keys, values) = (packed(&lists[0])?, packed(&lists[1])?);
    let (keys, values) = (keys.as_list::<i32>(), values.as_list::<i32>());
    let entries = arrays::row(vec![keys.values().clone(), values.values().clone()], None, keys.values().len());
    into_maps(arrays::list(keys.offsets().clone(), entries, keys.nulls().cloned()))
}

fn type_from_text(call: Call) -> Result<Expr, TypeError> {
    (1..=2).try_for_each(|at| check_pattern(&call, at, JavaRegex::new))?;
    let text = || Box::new(TypeKind::STRING.nullable());
    Ok(call.or_text(1, ",").or_text(2, "=").returning(TypeKind::Map(text(), text())))
}

fn from_text(site: &Site) -> Result<Box<dyn Kernel>> {
    let [mut between_entries, mut after_keys] = [1, 2].map(|at| Prepared::new(site, at, JavaRegex::new));
    with_operands(move |operands, rows| {
        let [texts, outer, inner] = [0, 1, 2].map(|at| operands[at].texts());
        let (mut keys, mut values) = (Parts::new(texts, rows), Parts::new(texts, rows));
        let (mut has_value, mut lengths, mut entries) = (NullBufferBuilder::new(rows), Vec::new(), Vec::new());
        let nulls = for_rows(operands, rows, |row, valid| {
            entries.clear();
            let mut rest = Some(texts.at(row)).filter(|_| valid);
            while let Some(text) = rest {
                let (entry, after) = between_entries.require(outer.at(row))?.split_once(text)?;
                entries.push(entry);
                rest = after;
            }
            // Java drops the empty parts at the end.
            entries.truncate(entries.iter().rposition(|entry| !entry.is_empty()).map_or(0, |last| last + 1));
            check_items(keys.count() + entries.len())?;
            for entry in &entries {
                let (key, value) = after_keys.require(inner.at(row))?.split_once(entry)?;
                keys.push(row, key)?;
                values.push(row, value.unwrap_or_default())?;
                has_value.append(value.is_some());
            }
            lengths.push(entries.len());
            Ok(valid)
        })?;
        let count = keys.count();
        let entries = arrays::row(vec![keys.finish(None), values.finish(has_value.finish())], None, count);
        into_maps(arrays::list(OffsetBuffer::from_lengths(lengths), entries, nulls))
    })
}
