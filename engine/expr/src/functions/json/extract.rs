//! Functions that look into JSON text.

use std::fmt::Write;

use arrow::array::{ArrayRef, BooleanArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;

use super::document::{Document, Kind, Node, write_list};
use super::path::{Found, Matches, Path};
use super::{check_word, word};
use crate::functions::declare::Parameter::{Any, Text};
use crate::functions::declare::{Call, Function, Site, function};
use crate::functions::lists::check_items;
use crate::functions::operand::{for_rows, map_booleans, with_operands};
use crate::functions::output::{MAX_TEXT_BYTES, Written, check_length, map_texts};
use crate::functions::prepared::{Prepared, check_pattern};
use crate::functions::{Kernel, Operand};
use crate::{Expr, Fault, Result, TypeError, TypeKind, arrays, build};

pub fn functions() -> Vec<Function> {
    vec![
        function("IS_JSON(text[, kind])", &[Text], IS_JSON)
            .example("'[1, 2]' IS JSON ARRAY", "TRUE")
            .typed(|call| {
                let call = call.or_text(1, "VALUE");
                check_word(&call, 1, &["VALUE", "SCALAR", "ARRAY", "OBJECT"])?;
                Ok(call.with_type(TypeKind::Boolean.not_null()))
            })
            .prepared(is_json),
        function("JSON_EXISTS(json, path[, ...])", &[Text], "Whether the path leads to a value that is not null.")
            .example(r#"JSON_EXISTS('{"a": [1]}', '$.a[1]')"#, "FALSE")
            .typed(|call| {
                check_word(&call, 2, &["TRUE", "FALSE", "UNKNOWN", "ERROR"])?;
                with_path(call, TypeKind::Boolean)
            })
            .fallible()
            .prepared(exists),
        function("JSON_VALUE(json, path[, ...])", &[Text, Text, Any], "The string, number or boolean at the path.")
            .example(r#"JSON_VALUE('{"a": [4]}', '$.a[0]' RETURNING INT) + 1"#, "5")
            .typed(type_value)
            .fallible()
            .prepared(value),
        function("JSON_QUERY(json, path[, ...])", &[Text], "The array or object at the path, as JSON.")
            .example(r#"JSON_QUERY('[{"a": 1}, {"a": 2}]', '$[*].a')"#, "[1,2]")
            .typed(type_query)
            .fallible()
            .prepared(query),
    ]
}

const IS_JSON: &str = "Written `text IS [NOT] JSON [VALUE | SCALAR | ARRAY | OBJECT]`. Never NULL.";

fn with_path(call: Call, result: TypeKind) -> Result<Expr, TypeError> {
    check_pattern(&call, 1, |path| {
        let malformed =
            || Fault::input(format!("bad JSON path '{path}'")).advise("write one such as '$.items[0].name'");
        Path::parse(path)?.ok_or_else(malformed)
    })?;
    Ok(call.with_type(result.nullable()))
}

/// Follows a call's path in each row's document.
struct Reader {
    paths: Prepared<Option<Path>>,
    nodes: Vec<Node>,
    matches: Matches,
}

/// What a path led to in one row.
struct Reading<'a> {
    found: Found,
    document: Option<Document<'a>>,
    listed: &'a [usize],
    lax: bool,
}

impl Reader {
    fn new(site: &Site) -> Self {
        Self { paths: Prepared::new(site, 1, Path::parse), nodes: Vec::new(), matches: Matches::default() }
    }

    fn read<'a>(&'a mut self, operands: &'a [Operand], row: usize) -> Result<Reading<'a>> {
        let document = Document::parse(operands[0].texts().at(row), &mut self.nodes);
        let (found, lax) = match self.paths.require(operands[1].texts().at(row))? {
            Some(path) => (path.follow(document, &mut self.matches)?, path.lax),
            None => (Found::Error("the path is malformed"), false),
        };
        Ok(Reading { found, document, listed: &self.matches.nodes, lax })
    }
}

impl Reading<'_> {
    /// `None` if nothing was found.
    fn kind(&self) -> Option<Kind> {
        match self.found {
            Found::Node(node) => self.document.map(|document| document.kind(node)),
            Found::List => Some(Kind::Array),
            Found::Count(_) => Some(Kind::Number),
            Found::Empty | Found::Error(_) => None,
        }
    }

    /// Why the function has no result: an error, or `None` for emptiness. `unfit` is the error of a wrong kind.
    fn failure(&self, unfit: &'static str) -> Option<&'static str> {
        match self.found {
            Found::Error(why) => Some(why),
            _ => Some(unfit).filter(|_| !self.lax),
        }
    }

    fn write(&self, write_node: fn(Document<'_>, usize, &mut String), out: &mut String) -> Result<()> {
        match (self.found, self.document) {
            (Found::Node(node), Some(document)) => write_node(document, node, out),
            (Found::List, Some(document)) => {
                write_list(out, '[', self.listed, |node, out| {
                    if out.len() <= MAX_TEXT_BYTES {
                        document.write(*node, out);
                    }
                });
                check_length("JSON_QUERY", out.len())?;
            }
            (Found::Count(count), _) => _ = write!(out, "{count}"),
            _ => {}
        }
        Ok(())
    }
}

fn failed(function: &str, error: Option<&str>) -> Fault {
    let (why, clause) = error.map_or(("the result is empty", "EMPTY"), |why| (why, "ERROR"));
    Fault::input(format!("{function} failed: {why}")).advise(format!("remove ERROR ON {clause} to go on instead"))
}

fn is_json(site: &Site) -> Result<Box<dyn Kernel>> {
    let wanted: fn(Kind) -> bool = match word(site.arguments, 1) {
        "SCALAR" => Kind::is_scalar,
        "ARRAY" => |kind| kind == Kind::Array,
        "OBJECT" => |kind| kind == Kind::Object,
        _ => |_| true,
    };
    let mut nodes = Vec::new();
    with_operands(move |operands, rows| {
        let texts = operands[0].texts();
        map_booleans(&[], rows, |row| {
            Ok(texts.is_valid(row) && Document::parse(texts.at(row), &mut nodes).is_some_and(|all| wanted(all.kind(0))))
        })
    })
}

fn exists(site: &Site) -> Result<Box<dyn Kernel>> {
    let (mut reader, on_error) = (Reader::new(site), word(site.arguments, 2).to_owned());
    with_operands(move |operands, rows| {
        let mut answers = vec![false; rows];
        let nulls = for_rows(operands, rows, |row, valid| {
            if !valid {
                return Ok(false);
            }
            answers[row] = match (reader.read(operands, row)?.found, on_error.as_str()) {
                (Found::Error(why), "ERROR") => return Err(failed("JSON_EXISTS", Some(why))),
                (Found::Error(_), "UNKNOWN") => return Ok(false),
                (Found::Error(_), answer) => answer == "TRUE",
                (found, _) => found != Found::Empty,
            };
            Ok(true)
        })?;
        Ok(std::sync::Arc::new(BooleanArray::new(answers.into(), nulls)) as ArrayRef)
    })
}

/// After the path come a word and a default for emptiness, and the same for errors.
fn type_value(call: Call) -> Result<Expr, TypeError> {
    [2, 4].into_iter().try_for_each(|at| check_word(&call, at, &["DEFAULT", "ERROR"]))?;
    let name = call.name;
    let as_text = |argument: Expr| {
        if argument.ty.kind.is_text() { Ok(argument) } else { build::cast(argument, TypeKind::STRING) }
    };
    let arguments = call.into_arguments::<6>()?.into_iter().map(as_text).collect::<Result<_, _>>()?;
    with_path(Call { name, arguments }, TypeKind::STRING)
}

fn value(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut reader = Reader::new(site);
    with_operands(move |operands, rows| {
        map_texts(&operands[..2], rows, |row, out| {
            let reading = reader.read(operands, row)?;
            if reading.kind().is_some_and(Kind::is_scalar) {
                return reading.write(|document, node, out| document.write_plain(node, out), out).map(|()| true);
            }
            let error = reading.failure("the path leads to an array or an object");
            let clause = if error.is_some() { 4 } else { 2 };
            if operands[clause].texts().at(row) == "ERROR" {
                return Err(failed("JSON_VALUE", error));
            }
            let defaults = operands[clause + 1].texts();
            out.push_str(defaults.at(row));
            Ok(defaults.is_valid(row))
        })
    })
}

/// After the path come words for the result's type, the wrapper, emptiness and errors.
fn type_query(call: Call) -> Result<Expr, TypeError> {
    check_word(&call, 2, &["STRING", "ARRAY"])?;
    check_word(&call, 3, &["WITHOUT", "CONDITIONAL", "UNCONDITIONAL"])?;
    [4, 5].into_iter().try_for_each(|at| check_word(&call, at, &["NULL", "ERROR", "ARRAY", "OBJECT"]))?;
    if word(&call.arguments, 2) == "STRING" {
        return with_path(call, TypeKind::STRING);
    }
    if [4, 5].iter().any(|at| word(&call.arguments, *at) == "OBJECT") {
        return Err(TypeError::new("JSON_QUERY cannot give an EMPTY OBJECT as an ARRAY").advise("write EMPTY ARRAY"));
    }
    with_path(call, TypeKind::Array(Box::new(TypeKind::STRING.nullable())))
}

fn query(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut reader = Reader::new(site);
    let [result, wrapper, on_empty, on_error] = [2, 3, 4, 5].map(|at| word(site.arguments, at).to_owned());
    let as_array = result == "ARRAY";
    let mut write = move |operands: &[Operand], row: usize, out: &mut String| -> Result<bool> {
        let reading = reader.read(operands, row)?;
        let wraps = wrapper == "UNCONDITIONAL" || (wrapper == "CONDITIONAL" && reading.kind() != Some(Kind::Array));
        let error = match reading.kind() {
            Some(Kind::Object) if as_array && !wraps => Some("the path leads to an object"),
            Some(kind) if wraps || !kind.is_scalar() => {
                out.extend(wraps.then_some('['));
                reading.write(|document, node, out| document.write(node, out), out)?;
                out.extend(wraps.then_some(']'));
                return Ok(true);
            }
            _ => reading.failure("the path leads to neither an array nor an object"),
        };
        match if error.is_some() { on_error.as_str() } else { on_empty.as_str() } {
            "ERROR" => return Err(failed("JSON_QUERY", error)),
            "NULL" => return Ok(false),
            empty => out.push_str(if empty == "ARRAY" { "[]" } else { "{}" }),
        }
        Ok(true)
    };
    with_operands(move |operands, rows| {
        let texts = map_texts(operands, rows, |row, out| write(operands, row, out))?;
        if as_array { elements(&[Operand { array: texts, constant: false }], rows) } else { Ok(texts) }
    })
}

/// The elements of JSON arrays, as strings.
fn elements(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (texts, mut nodes, mut text) = (operands[0].texts(), Vec::new(), String::new());
    let (mut written, mut present, mut offsets) = (Written::new(rows), NullBufferBuilder::new(rows), vec![0]);
    let nulls = for_rows(operands, rows, |row, valid| {
        let document = Document::parse(texts.at(row), &mut nodes).filter(|_| valid);
        for (document, element) in document.into_iter().flat_map(|all| all.children(0).map(move |child| (all, child))) {
            text.clear();
            document.write_plain(element, &mut text);
            written.push(&text)?;
            present.append(document.kind(element) != Kind::Null);
        }
        check_items(present.len())?;
        offsets.push(present.len() as i32);
        Ok(document.is_some())
    })?;
    Ok(arrays::list(OffsetBuffer::new(offsets.into()), written.finish(present.finish()), nulls))
}
