//! What the line editor asks for while a statement is typed: completions and colours.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use fuseline_frontend::{flow_words, keywords};
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::complete::complete;
use super::words::{Kind, Piece, pieces};
use crate::runner::Runner;

// The terminal's own palette, so that they suit a light one and a dark one.
const KEYWORD: &str = "1;34";
const FUNCTION: &str = "36";
const TEXT: &str = "32";
const NUMBER: &str = "35";
const COMMENT: &str = "2";

pub struct Assistant {
    runner: Rc<RefCell<Runner>>,
    /// The lines of the statement above the one that is being typed.
    earlier: String,
    /// These two are in upper case.
    keywords: HashSet<&'static str>,
    functions: HashSet<String>,
}

impl Assistant {
    pub fn new(runner: Rc<RefCell<Runner>>) -> Self {
        Self { runner, earlier: String::new(), keywords: keywords().collect(), functions: HashSet::new() }
    }

    /// Says what of a statement has been typed before the next line.
    pub fn follow(&mut self, earlier: &str) {
        self.earlier = format!("{earlier}\n");
        self.functions = self.runner.borrow().session().function_names().into_iter().map(str::to_uppercase).collect();
        self.functions.extend(flow_words().map(str::to_uppercase));
    }

    fn colour(&self, piece: &Piece, is_called: bool) -> Option<&'static str> {
        match piece.kind {
            Kind::Word if is_called && self.functions.contains(&piece.text.to_uppercase()) => Some(FUNCTION),
            Kind::Word if self.keywords.contains(piece.text.to_uppercase().as_str()) => Some(KEYWORD),
            _ if piece.is(&["let", "|>"]) => Some(KEYWORD),
            Kind::Text => Some(TEXT),
            Kind::Number => Some(NUMBER),
            Kind::Comment => Some(COMMENT),
            _ => None,
        }
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let (statement, above) = (format!("{}{line}", self.earlier), self.earlier.len());
        let (start, candidates) = complete(self.runner.borrow().session(), &statement, above + cursor);
        Ok(start.checked_sub(above).map_or((cursor, Vec::new()), |start| (start, candidates)))
    }
}

/// The editor does without it under NO_COLOR.
impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _cursor: usize) -> Cow<'l, str> {
        let (statement, above) = (format!("{}{line}", self.earlier), self.earlier.len());
        let mut shown = String::new();
        for piece in pieces(&statement).iter().filter(|piece| piece.end() > above) {
            let text = &statement[piece.start.max(above)..piece.end()];
            match self.colour(piece, statement[piece.end()..].starts_with('(')) {
                Some(colour) => shown.extend(["\x1b[", colour, "m", text, "\x1b[0m"]),
                None => shown += text,
            }
        }
        shown.into()
    }

    fn highlight_char(&self, _line: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Validator for Assistant {}

impl Helper for Assistant {}
