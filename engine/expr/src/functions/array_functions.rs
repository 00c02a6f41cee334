//! Searching, changing and combining arrays. Among their elements, NULL equals NULL.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Int32Type;

use super::Operand;
use super::declare::Parameter::{Any, Boolean, Integer, Text};
use super::declare::{Call, Function, function};
use super::lists::{Lists, comparator, concatenate, mix, pick, select, unify};
use super::operand::{map_booleans, map_numbers};
use super::output::{check_length, map_texts};
use crate::{Expr, Fault, Layout, Result, Type, TypeError, TypeKind, build};

pub(super) fn functions() -> Vec<Function> {
    let changed = |usage, summary| {
        function(usage, &[Any], summary).typed(|call| {
            let call = with_element(call)?;
            let ty = call.arguments[0].ty.clone();
            Ok(call.with_type(ty))
        })
    };
    let combined = |usage, summary| function(usage, &[Any], summary).typed(type_combined).fallible();
    let extreme = |usage, summary| {
        function(usage, &[Any], summary).typed(|call| {
            let element = ordered_element(&call)?;
            Ok(call.with_type(element.with_nullable(true)))
        })
    };
    vec![
        function("ARRAY_CONTAINS(array, value)", &[Any], "Whether an element equals the value. NULL matches NULL.")
            .example("ARRAY_CONTAINS(ARRAY[5, 6], 6)", "TRUE")
            .typed(|call| {
                let nullable = call.arguments[0].ty.nullable;
                Ok(with_element(call)?.with_type(Type { kind: TypeKind::Boolean, nullable }))
            })
            .kernel(contains),
        function("ARRAY_POSITION(array, value)", &[Any], "Where the value first occurs, or 0.")
            .example("ARRAY_POSITION(ARRAY[5, 6], 6)", "2")
            .typed(|call| Ok(with_element(call)?.returning(TypeKind::Int)))
            .kernel(position),
        extreme("ARRAY_MIN(array)", "The smallest element that is not NULL.")
            .example("ARRAY_MIN(ARRAY[5, NULL, 3])", "3")
            .kernel(|operands, rows| best(operands, rows, Ordering::Less)),
        extreme("ARRAY_MAX(array)", "The largest element.")
            .example("ARRAY_MAX(ARRAY[5, NULL, 3])", "5")
            .kernel(|operands, rows| best(operands, rows, Ordering::Greater)),
        function("ELEMENT(array)", &[Any], "The only element, or NULL if there is none. More than one fail the job.")
            .example("ELEMENT(ARRAY[5])", "5")
            .typed(|call| {
                let element = element_type(&call, 0)?;
                Ok(call.with_type(element.with_nullable(true)))
            })
            .fallible()
            .kernel(only_element),
        changed("ARRAY_APPEND(array, value)", "With the value at its end, even if that is NULL.")
            .example("ARRAY_APPEND(ARRAY[5], 6)", "[5, 6]")
            .kernel(|operands, rows| add(operands, rows, |length| length)),
        changed("ARRAY_PREPEND(array, value)", "With the value at its start, even if that is NULL.")
            .example("ARRAY_PREPEND(ARRAY[5], 6)", "[6, 5]")
            .kernel(|operands, rows| add(operands, rows, |_| 0)),
        changed("ARRAY_REMOVE(array, value)", "Without the elements that equal the value. NULL matches NULL.")
            .example("ARRAY_REMOVE(ARRAY[5, 6, 5], 5)", "[6]")
            .kernel(remove),
        combined("ARRAY_REVERSE(array)", "The elements in reverse order.")
            .example("ARRAY_REVERSE(ARRAY[5, 6])", "[6, 5]")
            .kernel(|operands, rows| {
                let lists = Lists::new(&operands[0]);
                select(lists.items(), operands, rows, |row, chosen| chosen.extend(lists.at(row).rev()))
            }),
        function("ARRAY_SLICE(array, from[, to])", &[Any, Integer], "A part. A negative position counts from the end.")
            .example("ARRAY_SLICE(ARRAY[5, 6, 7, 8], 2, -2)", "[6, 7]")
            .typed(|call| element_type(&call, 0).map(|_| like_first(call)))
            .kernel(slice),
        function("ARRAY_SORT(array[, ascending[, nulls_first]])", &[Any, Boolean], "In order. NULL is the smallest.")
            .example("ARRAY_SORT(ARRAY[5, NULL, 7], FALSE)", "[7, 5, NULL]")
            .typed(|call| ordered_element(&call).map(|_| like_first(call)))
            .kernel(sort),
        combined("ARRAY_CONCAT(array[, ...])", "The arrays, one after the other.")
            .example("ARRAY_CONCAT(ARRAY[5], ARRAY[6, 5])", "[5, 6, 5]")
            .kernel(concatenate),
        combined("ARRAY_DISTINCT(array)", "The first of each set of equal elements.")
            .example("ARRAY_DISTINCT(ARRAY[6, 5, 6])", "[6, 5]")
            .kernel(|operands, rows| distinct(operands, rows, |_, _| true)),
        combined("ARRAY_UNION(array, other)", "The distinct elements of either.")
            .example("ARRAY_UNION(ARRAY[5, 6], ARRAY[6, 7])", "[5, 6, 7]")
            .kernel(|operands, rows| distinct(operands, rows, |_, _| true)),
        combined("ARRAY_INTERSECT(array, other)", "The distinct elements that are in both.")
            .example("ARRAY_INTERSECT(ARRAY[5, 6], ARRAY[6, 7])", "[6]")
            .kernel(|operands, rows| distinct(operands, rows, |in_first, in_other| in_first && in_other)),
        combined("ARRAY_EXCEPT(array, other)", "The distinct elements that are only in the first.")
            .example("ARRAY_EXCEPT(ARRAY[5, 6], ARRAY[6, 7])", "[5]")
            .kernel(|operands, rows| distinct(operands, rows, |_, in_other| !in_other)),
        function("ARRAY_JOIN(array, separator[, for_null])", &[Any, Text], JOIN)
            .example("ARRAY_JOIN(ARRAY['a', NULL, 'b'], '-', '?')", "a-?-b")
            .typed(|call| match element_type(&call, 0)?.kind.is_text() {
                true => Ok(call.returning(TypeKind::STRING)),
                false => Err(call.wrong(0, "an ARRAY<STRING>")),
            })
            .fallible()
            .kernel(join),
    ]
}

const JOIN: &str = "The strings joined. A NULL element is left out, or written as `for_null`.";

pub(super) fn element_type(call: &Call, at: usize) -> Result<Type, TypeError> {
    match &call.arguments[at].ty.kind {
        TypeKind::Array(element) => Ok((**element).clone()),
        _ => Err(call.wrong(at, "an ARRAY")),
    }
}

fn ordered_element(call: &Call) -> Result<Type, TypeError> {
    let element = element_type(call, 0)?;
    if element.layout() == Layout::List && !matches!(element.kind, TypeKind::Array(_)) {
        return Err(TypeError::new(format!("values of {} have no order", element.kind)));
    }
    Ok(element)
}

fn like_first(call: Call) -> Expr {
    let kind = call.arguments[0].ty.kind.clone();
    call.returning(kind)
}

/// Gives the array's elements and the value beside it one type.
fn with_element(call: Call) -> Result<Call, TypeError> {
    let common = build::common_type(&[element_type(&call, 0)?, call.arguments[1].ty.clone()])?;
    let name = call.name;
    let [array, value] = call.into_arguments()?;
    let array = build::cast(array, TypeKind::Array(Box::new(common.clone())))?;
    Ok(Call { name, arguments: vec![array, build::coerce(value, &common)?] })
}

fn type_combined(mut call: Call) -> Result<Expr, TypeError> {
    let common = unify(&mut call, 0, 1)?;
    element_type(&call, 0)?;
    Ok(call.with_type(common))
}

/// Finds the first element of a row that equals the second operand.
fn finder(operands: &[Operand]) -> Result<impl Fn(usize) -> Option<usize>> {
    let (lists, wanted) = (Lists::new(&operands[0]), &operands[1]);
    let compare = comparator(lists.items(), &wanted.array)?;
    Ok(move |row| lists.at(row).position(|item| compare(item, wanted.index(row)).is_eq()))
}

fn contains(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let find = finder(operands)?;
    map_booleans(&operands[..1], rows, |row| Ok(find(row).is_some()))
}

fn position(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let find = finder(operands)?;
    map_numbers::<Int32Type>(operands, rows, |row| Ok(Some(find(row).map_or(0, |at| at as i32 + 1))))
}

fn best(operands: &[Operand], rows: usize, better: Ordering) -> Result<ArrayRef> {
    let lists = Lists::new(&operands[0]);
    let (items, compare) = (lists.items(), comparator(lists.items(), lists.items())?);
    pick(items, operands, rows, |row| {
        let present = lists.at(row).filter(|item| items.is_valid(*item));
        Ok(present.reduce(|best, item| if compare(item, best) == better { item } else { best }))
    })
}

fn only_element(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let lists = Lists::new(&operands[0]);
    pick(lists.items(), operands, rows, |row| match lists.at(row).len() {
        0 | 1 => Ok(lists.at(row).next()),
        length => Err(Fault::input(format!("ELEMENT was given an array of {length} elements"))
            .advise("write array[1] for the first")),
    })
}

/// `place` says where the value goes in an array of some length.
fn add(operands: &[Operand], rows: usize, place: fn(usize) -> usize) -> Result<ArrayRef> {
    let (lists, added) = (Lists::new(&operands[0]), &operands[1]);
    mix(&[lists.items().as_ref(), added.array.as_ref()], &operands[..1], rows, |row, chosen| {
        chosen.extend(lists.at(row).map(|item| (0, item)));
        chosen.insert(place(chosen.len()), (1, added.index(row)));
        Ok(())
    })
}

fn remove(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (lists, unwanted) = (Lists::new(&operands[0]), &operands[1]);
    let compare = comparator(lists.items(), &unwanted.array)?;
    select(lists.items(), &operands[..1], rows, |row, chosen| {
        chosen.extend(lists.at(row).filter(|item| compare(*item, unwanted.index(row)).is_ne()));
    })
}

fn slice(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (lists, firsts, lasts) =
        (Lists::new(&operands[0]), operands[1].integers(), operands.get(2).map(Operand::integers));
    select(lists.items(), operands, rows, |row, chosen| {
        let items = lists.at(row);
        let length = items.len() as i64;
        let counted = |position: i64| if position < 0 { position + length + 1 } else { position.max(1) };
        let skipped = (counted(firsts.at(row)).max(1) - 1).min(length) as usize;
        let last = lasts.map_or(length, |lasts| counted(lasts.at(row))).clamp(0, length) as usize;
        chosen.extend(items.start + skipped..items.start + last);
    })
}

fn sort(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let lists = Lists::new(&operands[0]);
    let (items, compare) = (lists.items(), comparator(lists.items(), lists.items())?);
    select(items, operands, rows, |row, chosen| {
        let flag = |at: usize| operands.get(at).map(|operand| operand.truth(row));
        let ascending = flag(1).unwrap_or(true);
        let nulls_first = flag(2).unwrap_or(ascending);
        chosen.extend(lists.at(row));
        chosen.sort_by(|a, b| {
            let as_compared = if items.is_null(*a) || items.is_null(*b) { nulls_first } else { ascending };
            if as_compared { compare(*a, *b) } else { compare(*b, *a) }
        });
    })
}

/// The first of each set of equal elements that `keeps` wants, given whether the first array and the other have it.
fn distinct(operands: &[Operand], rows: usize, keeps: fn(bool, bool) -> bool) -> Result<ArrayRef> {
    let joined = [Operand { array: concatenate(operands, rows)?, constant: false }];
    let (firsts, lists) = (Lists::new(&operands[0]), Lists::new(&joined[0]));
    let (compare, mut sorted) = (comparator(lists.items(), lists.items())?, Vec::new());
    select(lists.items(), &joined, rows, |row, chosen| {
        let others = lists.at(row).start + firsts.at(row).len();
        sorted.clear();
        sorted.extend(lists.at(row));
        sorted.sort_unstable_by(|a, b| compare(*a, *b).then(a.cmp(b)));
        let sets = sorted.chunk_by(|a, b| compare(*a, *b).is_eq());
        chosen.extend(sets.filter(|set| keeps(set[0] < others, set[set.len() - 1] >= others)).map(|set| set[0]));
        chosen.sort_unstable();
    })
}

fn join(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (lists, separators, stand_ins) =
        (Lists::new(&operands[0]), operands[1].texts(), operands.get(2).map(Operand::texts));
    let items = Operand { array: lists.items().clone(), constant: false };
    let items = items.texts();
    map_texts(operands, rows, |row, out| {
        let text =
            |item| if items.is_valid(item) { Some(items.at(item)) } else { stand_ins.map(|texts| texts.at(row)) };
        let mut separator = "";
        for text in lists.at(row).filter_map(text) {
            check_length("ARRAY_JOIN", out.len() + separator.len() + text.len())?;
            out.extend([separator, text]);
            separator = separators.at(row);
        }
        Ok(true)
    })
}
