//! JSON paths, as Flink has them from the JsonPath library.

use super::document::{Document, Kind};
use crate::{Fault, Result};

/// The most nodes that a path may look at in one document, which `..` can do many times over.
pub const MAX_VISITS: usize = 20_000_000;

pub struct Path {
    /// What is missing is then empty, and not an error.
    pub lax: bool,
    steps: Vec<Step>,
    /// Whether it ends in `.length()`.
    counts: bool,
}

enum Step {
    Member(String),
    /// Those below zero count from the end.
    Elements(Vec<i64>),
    Slice(i64, i64),
    Children,
    /// A node and all the arrays and objects in it.
    Descendants,
}

/// What a path leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Node(usize),
    /// The nodes in [`Matches::nodes`], which a path that can match several gives as an array.
    List,
    Count(usize),
    Empty,
    Error(&'static str),
}

#[derive(Default)]
pub struct Matches {
    pub nodes: Vec<usize>,
    next: Vec<usize>,
}

impl Path {
    /// `None` if it is malformed.
    pub fn parse(written: &str) -> Result<Option<Self>> {
        let (mode, after_mode) = written.trim().split_once(char::is_whitespace).unwrap_or_default();
        let lax = mode.eq_ignore_ascii_case("lax");
        let path = if lax || mode.eq_ignore_ascii_case("strict") { after_mode } else { written }.trim();
        let path = path.strip_prefix(['$', '@']).map_or_else(|| format!(".{path}"), String::from);
        let (mut rest, counts) = path.strip_suffix(".length()").map_or((path.as_str(), false), |path| (path, true));
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix("..") {
                steps.push(Step::Descendants);
                rest = after;
            } else if let Some(after) = rest.strip_prefix('.') {
                rest = after;
            } else if !rest.starts_with('[') {
                return Ok(None);
            }
            let Some((step, after)) = Step::parse(rest, written)? else { return Ok(None) };
            steps.push(step);
            rest = after;
        }
        if counts && !steps.iter().all(Step::is_definite) {
            return Err(unsupported("`length()` of several matches", written));
        }
        Ok(Some(Self { lax, steps, counts }))
    }

    pub fn follow(&self, document: Option<Document>, matches: &mut Matches) -> Result<Found> {
        let missing = |why| Ok(if self.lax { Found::Empty } else { Found::Error(why) });
        let Some(document) = document else { return missing("the text is not JSON") };
        if document.kind(0) == Kind::Null {
            return Ok(Found::Error("the document is null"));
        }
        let Matches { nodes, next } = matches;
        nodes.clear();
        nodes.push(0);
        let (mut definite, mut visits) = (true, 0);
        for step in &self.steps {
            next.clear();
            for node in nodes.iter().copied() {
                visits += document.after(node) - node;
                if visits > MAX_VISITS && !definite {
                    return Err(Fault::input(format!(
                        "a JSON path looked at more than {MAX_VISITS} values of one document"
                    ))
                    .advise("use `..` less often"));
                }
                if !step.apply(document, node, next) && definite && !self.lax {
                    return missing(NOTHING);
                }
            }
            definite &= step.is_definite();
            std::mem::swap(nodes, next);
        }
        match nodes.first().map(|node| (*node, document.kind(*node))) {
            _ if !definite => Ok(Found::List),
            Some((node, Kind::Array)) if self.counts => Ok(Found::Count(document.children(node).count())),
            Some((node, Kind::Object)) if self.counts => Ok(Found::Count(document.members(node).len())),
            Some((node, kind)) if kind != Kind::Null && !self.counts => Ok(Found::Node(node)),
            _ => missing(NOTHING),
        }
    }
}

const NOTHING: &str = "the path leads to no value";

fn unsupported(what: &str, path: &str) -> Fault {
    Fault::input(format!("{what} is not supported in a JSON path, as in '{path}'"))
        .advise("take the array with JSON_QUERY(... RETURNING ARRAY<STRING>), and UNNEST it")
}

impl Step {
    /// The step at the start of `text`, and the rest.
    fn parse<'a>(text: &'a str, path: &str) -> Result<Option<(Self, &'a str)>> {
        let Some(inside) = text.strip_prefix('[').map(str::trim_start) else {
            let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
            return match name {
                _ if name.contains('(') => Err(unsupported("a function other than `length()`", path)),
                _ if name.is_empty() || name.contains(' ') => Ok(None),
                "*" => Ok(Some((Self::Children, rest))),
                _ => Ok(Some((Self::Member(name.to_owned()), rest))),
            };
        };
        if inside.starts_with('?') {
            return Err(unsupported("a filter", path));
        }
        if !inside.starts_with(['\'', '"']) {
            return Ok(inside
                .split_once(']')
                .and_then(|(inside, rest)| Some((Self::of_elements(inside.trim())?, rest))));
        }
        let (mut letters, mut name) = (inside.chars(), String::new());
        let quote = letters.next();
        while let Some(letter) = letters.next().filter(|letter| Some(*letter) != quote) {
            name.extend(if letter == '\\' { letters.next() } else { Some(letter) });
        }
        match letters.as_str().trim_start() {
            rest if rest.starts_with(',') => {
                Err(unsupported("a list of names", path).advise("ask for each name apart"))
            }
            rest => Ok(rest.strip_prefix(']').map(|rest| (Self::Member(name), rest))),
        }
    }

    fn of_elements(inside: &str) -> Option<Self> {
        let number = |text: &str| text.trim().parse::<i32>().ok().map(i64::from);
        let bound = |text: &str, open| if text.is_empty() { Some(open) } else { number(text) };
        Some(match inside.split_once(':') {
            _ if inside == "*" => Self::Children,
            Some((from, to)) => Self::Slice(bound(from, 0)?, bound(to, i64::MAX)?),
            None => Self::Elements(inside.split(',').map(number).collect::<Option<_>>()?),
        })
    }

    /// Whether it matches one node at most.
    fn is_definite(&self) -> bool {
        matches!(self, Self::Member(_)) || matches!(self, Self::Elements(places) if places.len() == 1)
    }

    /// Adds what it matches in a node. Says whether the node is of the right kind and has the member.
    fn apply(&self, document: Document, node: usize, found: &mut Vec<usize>) -> bool {
        let children = document.children(node);
        let from_start = |place: i64| if place < 0 { place + children.clone().count() as i64 } else { place };
        match (self, document.kind(node)) {
            (Self::Member(name), Kind::Object) => {
                let Some(value) = document.member(node, name) else { return false };
                found.push(value);
            }
            (Self::Elements(places), Kind::Array) => {
                found.extend(
                    places.iter().filter_map(|place| children.clone().nth(from_start(*place).try_into().ok()?)),
                );
            }
            (Self::Slice(from, to), Kind::Array) => {
                let [from, to] = [*from, *to].map(|place| from_start(place).max(0) as usize);
                found.extend(children.take(to).skip(from));
            }
            (Self::Children, Kind::Object) => {
                let mut members = document.members(node);
                members.sort_unstable_by_key(|(_, key, _)| *key);
                found.extend(members.iter().map(|(_, _, value)| value));
            }
            (Self::Children, _) => found.extend(children),
            (Self::Descendants, _) => {
                let mut pending = vec![node];
                while let Some(node) = pending.pop() {
                    if !document.kind(node).is_scalar() {
                        found.push(node);
                        let before = pending.len();
                        Self::Children.apply(document, node, &mut pending);
                        pending[before..].reverse();
                    }
                }
            }
            _ => return false,
        }
        true
    }
}
