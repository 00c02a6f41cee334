//! A parsed JSON text: a flat list of nodes that point into it, whose room is used again for each row.
//!
//! As in Flink, whatever follows the first value is ignored, and of an object's equal keys the last counts.

use std::borrow::Cow;

use super::text::{is_special, read_escape, unescape, write_number, write_string};

/// Text that is nested deeper is not JSON to Flink either.
pub const MAX_DEPTH: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    Text { escaped: bool },
    Array,
    Object,
}

/// An array is followed by its elements, and an object by its keys and values in turn.
#[derive(Clone, Copy)]
pub struct Node {
    kind: Kind,
    start: u32,
    end: u32,
    /// The first node that is not inside this one.
    after: u32,
}

/// Nodes are named by their places; the root's is 0.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    text: &'a str,
    nodes: &'a [Node],
}

impl Kind {
    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Array | Self::Object)
    }
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, nodes: &'a mut Vec<Node>) -> Option<Self> {
        nodes.clear();
        Parser { text, at: 0, nodes: &mut *nodes }.value(0)?;
        Some(Self { text, nodes })
    }

    pub fn kind(self, node: usize) -> Kind {
        self.nodes[node].kind
    }

    /// The first node that is not inside this one.
    pub fn after(self, node: usize) -> usize {
        self.nodes[node].after as usize
    }

    /// An array's elements, or an object's keys and values.
    pub fn children(self, node: usize) -> impl Iterator<Item = usize> + Clone {
        let inside = move |child: usize| (child < self.after(node)).then_some(child);
        std::iter::successors(inside(node + 1), move |child| inside(self.after(*child)))
    }

    fn written(self, node: usize) -> &'a str {
        &self.text[self.nodes[node].start as usize..self.nodes[node].end as usize]
    }

    fn string(self, node: usize) -> Cow<'a, str> {
        let quoted = self.written(node);
        let inside = &quoted[1..quoted.len() - 1];
        if self.kind(node) == (Kind::Text { escaped: false }) {
            return inside.into();
        }
        let mut text = String::new();
        unescape(inside, &mut text);
        text.into()
    }

    pub fn member(self, object: usize, name: &str) -> Option<usize> {
        self.children(object).step_by(2).filter(|key| self.string(*key) == name).last().map(|key| key + 1)
    }

    /// Each name with the node of its first key and that of its last value, in the order of the names.
    pub fn members(self, object: usize) -> Vec<(Cow<'a, str>, usize, usize)> {
        let mut members: Vec<_> =
            self.children(object).step_by(2).map(|key| (self.string(key), key, key + 1)).collect();
        members.sort_unstable();
        members.dedup_by(|later, first| {
            if later.0 == first.0 {
                first.2 = later.2;
            }
            later.0 == first.0
        });
        members
    }

    /// A string without its quotes, and anything else as JSON.
    pub fn write_plain(self, node: usize, out: &mut String) {
        match self.kind(node) {
            Kind::Text { .. } => out.push_str(&self.string(node)),
            _ => self.write(node, out),
        }
    }

    /// Without spaces, and with the keys of objects in order.
    pub fn write(self, node: usize, out: &mut String) {
        match self.kind(node) {
            Kind::Number => write_number(self.written(node), out),
            Kind::Text { escaped: true } => write_string(&self.string(node), out),
            Kind::Array => write_list(out, '[', self.children(node), |element, out| self.write(element, out)),
            Kind::Object => write_list(out, '{', self.members(node), |(name, _, value), out| {
                write_key(&name, out);
                self.write(value, out);
            }),
            _ => out.push_str(self.written(node)),
        }
    }
}

/// Writes the items of an array or an object between their brackets.
pub fn write_list<T>(
    out: &mut String,
    open: char,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut String),
) {
    out.push(open);
    for (at, item) in items.into_iter().enumerate() {
        out.extend((at > 0).then_some(','));
        write(item, out);
    }
    out.push(if open == '[' { ']' } else { '}' });
}

pub fn write_key(name: &str, out: &mut String) {
    write_string(name, out);
    out.push(':');
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nodes: &'a mut Vec<Node>,
}

impl Parser<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let seen = self.peek().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(seen);
        seen
    }

    fn skip_spaces(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
    }

    fn eat_after_spaces(&mut self, byte: u8) -> bool {
        self.skip_spaces();
        self.eat(&[byte])
    }

    fn value(&mut self, depth: usize) -> Option<Kind> {
        self.skip_spaces();
        let (place, start) = (self.nodes.len(), self.at as u32);
        self.nodes.push(Node { kind: Kind::Null, start, end: start, after: 0 });
        let kind = match self.peek()? {
            b'"' => self.string()?,
            b'[' if depth < MAX_DEPTH => self.items(Kind::Array, b']', depth + 1)?,
            b'{' if depth < MAX_DEPTH => self.items(Kind::Object, b'}', depth + 1)?,
            b'n' => self.word("null", Kind::Null)?,
            b't' => self.word("true", Kind::Boolean)?,
            b'f' => self.word("false", Kind::Boolean)?,
            _ => self.number(depth)?,
        };
        self.nodes[place] = Node { kind, start, end: self.at as u32, after: self.nodes.len() as u32 };
        Some(kind)
    }

    fn items(&mut self, kind: Kind, close: u8, depth: usize) -> Option<Kind> {
        self.at += 1;
        if self.eat_after_spaces(close) {
            return Some(kind);
        }
        loop {
            if kind == Kind::Object && !(matches!(self.value(depth)?, Kind::Text { .. }) && self.eat_after_spaces(b':'))
            {
                return None;
            }
            self.value(depth)?;
            if !self.eat_after_spaces(b',') {
                return self.eat(&[close]).then_some(kind);
            }
        }
    }

    fn word(&mut self, word: &str, kind: Kind) -> Option<Kind> {
        let rest = self.text[self.at..].strip_prefix(word)?;
        self.at += word.len();
        (!rest.starts_with(char::is_alphanumeric)).then_some(kind)
    }

    fn string(&mut self) -> Option<Kind> {
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at += self.text.as_bytes()[self.at..].iter().position(|byte| is_special(*byte))?;
            if !self.eat(b"\\") {
                return self.eat(b"\"").then_some(Kind::Text { escaped });
            }
            self.at += read_escape(&self.text[self.at..])?.1;
            escaped = true;
        }
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn number(&mut self, depth: usize) -> Option<Kind> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        // Only a space can end a number that stands alone: `2024-01-01` is not the number 2024.
        (depth > 0 || self.peek().is_none_or(|byte| byte.is_ascii_whitespace())).then_some(Kind::Number)
    }
}
