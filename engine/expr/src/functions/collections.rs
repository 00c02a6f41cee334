//! Building arrays, maps and rows, and looking into them.

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::Int32Type;

use super::Operand;
use super::declare::Parameter::Any;
use super::declare::{Call, Function, function};
use super::lists::{Lists, into_maps, pick, unify};
use super::operand::map_numbers;
use super::prepared::literal_text;
use crate::{Expr, Field, Layout, Result, Type, TypeError, TypeKind, Value, arrays, build};

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("ARRAY(value[, ...])", &[Any], "An array of the values.")
            .example("ARRAY[1, 2.5]", "[1.0, 2.5]")
            .typed(type_array)
            .kernel(array),
        function("MAP(key, value[, ...])", &[Any], "A map. Of equal keys, the last one counts.")
            .example("MAP['a', 1, 'b', 2]", "{a=1, b=2}")
            .typed(type_map)
            .kernel(map),
        function("ROW(value[, ...])", &[Any], "A row, whose fields are named `EXPR$0` and so on.")
            .example("ROW(1, 'a')", "(1, a)")
            .typed(type_row)
            .kernel(|operands, rows| {
                Ok(arrays::row(operands.iter().map(|field| field.expanded(rows)).collect::<Result<_>>()?, None, rows))
            }),
        function("ITEM(collection, index)", &[Any], "An array's element, counted from 1, or a map's value; else NULL.")
            .example("MAP['a', 1]['a']", "1")
            .typed(type_item)
            .prepared(|site| {
                let is_array = matches!(site.arguments[0].ty.kind, TypeKind::Array(_));
                Ok(Box::new(if is_array { element } else { value_of_key }))
            }),
        function("CARDINALITY(collection)", &[Any], "The number of elements or entries.")
            .example("CARDINALITY(ARRAY[5, 6])", "2")
            .typed(|call| match call.arguments[0].ty.layout() {
                Layout::List => Ok(call.returning(TypeKind::Int)),
                _ => Err(call.wrong(0, "an ARRAY or a MAP")),
            })
            .kernel(|operands, rows| {
                let lists = Lists::new(&operands[0]);
                map_numbers::<Int32Type>(operands, rows, |row| Ok(Some(lists.at(row).len() as i32)))
            }),
    ]
}

fn type_array(mut call: Call) -> Result<Expr, TypeError> {
    let element = unify(&mut call, 0, 1)?;
    Ok(call.with_type(TypeKind::Array(Box::new(element)).not_null()))
}

fn type_map(mut call: Call) -> Result<Expr, TypeError> {
    if call.arguments.len() % 2 == 1 {
        return Err(TypeError::new("the last key of this MAP has no value").advise("write MAP[key, value, key, value]"));
    }
    let (key, value) = (unify(&mut call, 0, 2)?, unify(&mut call, 1, 2)?);
    Ok(call.with_type(TypeKind::Map(Box::new(key), Box::new(value)).not_null()))
}

fn type_row(call: Call) -> Result<Expr, TypeError> {
    let field = |(at, argument): (usize, &Expr)| Field::new(format!("EXPR${at}"), argument.ty.clone());
    let fields = call.arguments.iter().enumerate().map(field).collect();
    Ok(call.with_type(TypeKind::Row(fields).not_null()))
}

/// The values of the operands, row by row.
fn weave(operands: &[&Operand], rows: usize) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = operands.iter().map(|operand| operand.array.as_ref()).collect();
    let places = |row| operands.iter().enumerate().map(move |(at, operand)| (at, operand.index(row)));
    Ok(interleave(&arrays, &(0..rows).flat_map(places).collect::<Vec<_>>())?)
}

fn array(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_repeated_length(operands.len(), rows);
    Ok(arrays::list(offsets, weave(&operands.iter().collect::<Vec<_>>(), rows)?, None))
}

fn map(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let every_other = |first| weave(&operands.iter().skip(first).step_by(2).collect::<Vec<_>>(), rows);
    let width = operands.len() / 2;
    let entries = arrays::row(vec![every_other(0)?, every_other(1)?], None, rows * width);
    into_maps(arrays::list(OffsetBuffer::from_repeated_length(width, rows), entries, None))
}

fn type_item(call: Call) -> Result<Expr, TypeError> {
    let name = call.name;
    let [collection, index] = call.into_arguments()?;
    let (arguments, item) = match collection.ty.kind.clone() {
        TypeKind::Array(element) => (vec![collection, array_index(index)?], *element),
        TypeKind::Map(key, value) => {
            let key = build::common_type(&[*key, index.ty.clone()])?;
            let ty = Type { kind: TypeKind::Map(Box::new(key.clone()), value.clone()), ..collection.ty };
            (vec![build::coerce(collection, &ty)?, build::coerce(index, &key)?], *value)
        }
        TypeKind::Row(_) if let Some(field) = literal_text(&index) => return build::field(collection, field),
        kind => return Err(TypeError::new(format!("only an ARRAY or a MAP can be indexed, and this is {kind}"))),
    };
    Ok(Call { name, arguments }.with_type(item.with_nullable(true)))
}

fn array_index(index: Expr) -> Result<Expr, TypeError> {
    if !index.ty.kind.is_integer() && index.ty.kind != TypeKind::Null {
        return Err(TypeError::new(format!("the index of an ARRAY must be an integer, but is {}", index.ty.kind)));
    }
    if let Some(Value::Int(number @ ..=0)) = index.as_literal() {
        return Err(TypeError::new(format!("an ARRAY has no element {number}")).advise("elements count from 1"));
    }
    build::cast(index, TypeKind::BigInt)
}

fn element(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (lists, indexes) = (Lists::new(&operands[0]), operands[1].integers());
    let find = |row| lists.at(row).nth(usize::try_from(indexes.at(row)).ok()?.checked_sub(1)?);
    pick(lists.items(), operands, rows, |row| Ok(find(row)))
}

fn value_of_key(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (maps, wanted) = (Lists::new(&operands[0]), &operands[1]);
    let entries = maps.items().as_struct();
    let compare = make_comparator(entries.column(0), &wanted.array, SortOptions::default())?;
    let find = |row| maps.at(row).rfind(|entry| compare(*entry, wanted.index(row)).is_eq());
    pick(entries.column(1), operands, rows, |row| Ok(find(row)))
}
