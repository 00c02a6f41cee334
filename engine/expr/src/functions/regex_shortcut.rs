//! Finds a group of a simple regular expression in ASCII text, several times faster than an engine
//! that must track every group of any pattern.
//!
//! A simple pattern has literals, repeated classes, anchors, and groups that are at most optional. It
//! is matched by backtracking, from where its longest literal occurs. The steps are limited to a
//! multiple of the text's length; past that the general engine decides, so time stays linear.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Bytes;

use memchr::memmem::Finder;

/// Bounds the recursion, which goes one level deeper for each choice in the pattern.
const MAX_PATTERN_BYTES: usize = 1_000;

const STEPS_PER_BYTE: usize = 8;

/// How far the distance from a match's start to the literal may vary, for the literal to be worth finding.
const MAX_SLACK: usize = 8;

pub(super) struct Shortcut {
    steps: Vec<Step>,
    /// A literal that every match holds, and the distances that it may have from the start.
    landmark: Option<(Finder<'static>, Range<usize>)>,
}

/// The search took too many steps, and has no answer.
pub(super) struct GaveUp;

#[derive(Clone)]
enum Step {
    Literal(Vec<u8>),
    /// Some characters of a class: as many as will do or, if `lazy`, as few.
    Run {
        class: Box<[bool; 256]>,
        least: usize,
        most: usize,
        lazy: bool,
    },
    Start,
    End,
    Open(usize),
    Close(usize),
    /// Goes on and, if that fails, skips so many steps instead.
    Choose(usize),
    Skip(usize),
}

/// Part of a pattern, with the least and the most bytes that it matches.
#[derive(Default)]
struct Part {
    steps: Vec<Step>,
    least: usize,
    most: usize,
}

impl Part {
    fn of(step: Step, least: usize, most: usize) -> Self {
        Self { steps: vec![step], least, most }
    }

    fn then(mut self, next: Self) -> Self {
        self.steps.extend(next.steps);
        Self { least: self.least.saturating_add(next.least), most: self.most.saturating_add(next.most), ..self }
    }

    fn or(self, other: Self) -> Self {
        let (choose, skip) = (Step::Choose(self.steps.len() + 1), Step::Skip(other.steps.len()));
        let steps = [vec![choose], self.steps, vec![skip], other.steps].concat();
        Self { steps, least: self.least.min(other.least), most: self.most.max(other.most) }
    }
}

fn joined(parts: Vec<Part>) -> Part {
    parts.into_iter().fold(Part::default(), Part::then)
}

struct Parser<'a> {
    rest: Peekable<Bytes<'a>>,
    groups: usize,
    class: &'a dyn Fn(&str) -> Option<[bool; 256]>,
}

impl Parser<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        self.rest.next_if_eq(&byte).is_some()
    }

    /// The parts in a row up to a `)`; one part, if there are choices.
    fn choices(&mut self) -> Option<Vec<Part>> {
        let mut parts: Vec<Part> = Vec::new();
        while let Some(byte) = self.rest.next_if(|byte| !b"|)".contains(byte)) {
            let part = self.part(byte)?;
            match (parts.last_mut(), &part.steps[..]) {
                (Some(Part { steps, least, most }), [Step::Literal(more)])
                    if matches!(steps[..], [Step::Literal(_)]) =>
                {
                    if let Step::Literal(literal) = &mut steps[0] {
                        literal.extend(more);
                        (*least, *most) = (literal.len(), literal.len());
                    }
                }
                _ => parts.push(part),
            }
        }
        Some(if self.eat(b'|') { vec![joined(parts).or(joined(self.choices()?))] } else { parts })
    }

    fn part(&mut self, first: u8) -> Option<Part> {
        let mut written = String::from(char::from(first));
        let literal = match first {
            b'(' => return self.group(),
            b'^' => return Some(Part::of(Step::Start, 0, 0)),
            b'$' => return Some(Part::of(Step::End, 0, 0)),
            b'*' | b'+' | b'?' | b'{' => return None,
            b'.' => None,
            b'\\' => Some(self.escape(&mut written)?).filter(u8::is_ascii_punctuation),
            b'[' => {
                while written.len() == 1 || !self.eat(b']') {
                    let byte = self.rest.next().filter(|byte| !b"[]".contains(byte))?;
                    written.push(byte.into());
                    if byte == b'\\' {
                        self.escape(&mut written)?;
                    }
                }
                written.push(']');
                None
            }
            other => Some(other),
        };
        let (least, most) = match (self.rest.next_if(|byte| b"*+?{".contains(byte)), literal) {
            (None, Some(byte)) => return Some(Part::of(Step::Literal(vec![byte]), 1, 1)),
            (None, None) => (1, 1),
            (Some(b'*'), _) => (0, usize::MAX),
            (Some(b'+'), _) => (1, usize::MAX),
            (Some(b'?'), _) => (0, 1),
            _ => {
                let bounds: String = self.rest.by_ref().take_while(|byte| *byte != b'}').map(char::from).collect();
                let (least, most) = bounds.split_once(',').unwrap_or((&bounds, &bounds));
                (least.parse().ok()?, if most.is_empty() { usize::MAX } else { most.parse().ok()? })
            }
        };
        let class = Box::new((self.class)(&written)?);
        Some(Part::of(Step::Run { class, least, most, lazy: self.eat(b'?') }, least, most))
    }

    /// Reads what follows a backslash, if it stands for one character.
    fn escape(&mut self, written: &mut String) -> Option<u8> {
        let byte = self.rest.next().filter(|byte| byte.is_ascii_punctuation() || b"dDwWsStnr".contains(byte))?;
        written.push(byte.into());
        Some(byte)
    }

    fn group(&mut self) -> Option<Part> {
        let captures = !self.eat(b'?');
        if !captures && !self.eat(b':') {
            return None;
        }
        self.groups += usize::from(captures);
        let (number, mut group) = (self.groups, joined(self.choices()?));
        self.rest.next_if_eq(&b')')?;
        if captures {
            group = Part::of(Step::Open(number), 0, 0).then(group).then(Part::of(Step::Close(number), 0, 0));
        }
        Some(if self.eat(b'?') { group.or(Part::default()) } else { group })
    }
}

impl Shortcut {
    /// For a valid pattern, if it is simple. `class` gives the bytes that a pattern for one character matches.
    pub fn new(pattern: &str, class: &dyn Fn(&str) -> Option<[bool; 256]>) -> Option<Self> {
        if !pattern.is_ascii() || pattern.len() > MAX_PATTERN_BYTES {
            return None;
        }
        let mut parser = Parser { rest: pattern.bytes().peekable(), groups: 0, class };
        let parts = parser.choices().filter(|_| parser.rest.peek().is_none())?;
        let (mut whole, mut landmark) = (Part::of(Step::Open(0), 0, 0), None::<(Finder, Range<usize>)>);
        for part in parts {
            if let [Step::Literal(literal)] = &part.steps[..]
                && whole.most.saturating_add(1) - whole.least <= MAX_SLACK
                && landmark.as_ref().is_none_or(|(best, _)| best.needle().len() < literal.len())
            {
                landmark = Some((Finder::new(literal).into_owned(), whole.least..whole.most + 1));
            }
            whole = whole.then(part);
        }
        Some(Self { steps: whole.then(Part::of(Step::Close(0), 0, 0)).steps, landmark })
    }

    /// A group of the first match. `start` finds where that is, for a pattern without a landmark.
    #[inline]
    pub fn first(
        &self,
        text: &[u8],
        group: usize,
        start: impl FnOnce() -> Option<usize>,
    ) -> Result<Option<Range<usize>>, GaveUp> {
        let mut search = Search { steps: &self.steps, text, group, steps_left: STEPS_PER_BYTE * (text.len() + 8) };
        let found = match &self.landmark {
            Some((finder, distances)) => search.around(finder, distances)?,
            None => start().map_or(Ok(None), |start| search.run(0, start, NO_SPAN))?,
        };
        Ok(found.filter(|span| *span != NO_SPAN).map(|[start, end]| start..end))
    }
}

/// Of a group that took no part in the match.
const NO_SPAN: [usize; 2] = [usize::MAX; 2];

struct Search<'a> {
    steps: &'a [Step],
    text: &'a [u8],
    group: usize,
    steps_left: usize,
}

impl Search<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), GaveUp> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(GaveUp)?;
        Ok(())
    }

    /// Tries, from left to right, the starts that would put the landmark where it occurs.
    fn around(&mut self, landmark: &Finder, distances: &Range<usize>) -> Result<Option<[usize; 2]>, GaveUp> {
        let mut from = 0;
        while let Some(place) = landmark.find(&self.text[from..]).map(|at| from + at) {
            self.spend(landmark.needle().len())?;
            from = place + 1;
            for start in distances.clone().rev().filter_map(|distance| place.checked_sub(distance)) {
                if let Some(span) = self.run(0, start, NO_SPAN)? {
                    return Ok(Some(span));
                }
            }
        }
        Ok(None)
    }

    /// The span of the wanted group, if the steps from `next` on match at byte `at`.
    fn run(&mut self, mut next: usize, mut at: usize, mut span: [usize; 2]) -> Result<Option<[usize; 2]>, GaveUp> {
        let (steps, text) = (self.steps, self.text);
        while let Some(step) = steps.get(next) {
            self.spend(1)?;
            next += 1;
            match step {
                Step::Literal(literal) => {
                    // Most tries fail at the first byte, which spares them the call that compares the rest.
                    if text.get(at) != literal.first() || (literal.len() > 1 && !text[at..].starts_with(literal)) {
                        return Ok(None);
                    }
                    at += literal.len();
                }
                Step::Run { class, least, most, lazy } => {
                    let room = &text[at..at + (*most).min(text.len() - at)];
                    let longest = room.iter().position(|byte| !class[usize::from(*byte)]).unwrap_or(room.len());
                    self.spend(longest)?;
                    let Some(spare) = longest.checked_sub(*least) else { return Ok(None) };
                    let length = |tried: usize| if *lazy { least + tried } else { longest - tried };
                    for tried in 0..spare {
                        if let Some(span) = self.run(next, at + length(tried), span)? {
                            return Ok(Some(span));
                        }
                    }
                    at += length(spare);
                }
                Step::Start if at != 0 => return Ok(None),
                Step::End if at != text.len() => return Ok(None),
                Step::Open(group) if *group == self.group => span[0] = at,
                Step::Close(group) if *group == self.group => span[1] = at,
                Step::Start | Step::End | Step::Open(_) | Step::Close(_) => {}
                Step::Choose(skipped) => match self.run(next, at, span)? {
                    None => next += skipped,
                    found => return Ok(found),
                },
                Step::Skip(skipped) => next += skipped,
            }
        }
        Ok(Some(span))
    }
}
