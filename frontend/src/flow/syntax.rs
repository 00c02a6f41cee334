//! The grammar of flow scripts.
//!
//! ```text
//! statement = ("let" name "=" pipeline | "explain" detail* pipeline | pipeline | sql) ";"
//! pipeline  = step ("|>" step)*
//! step      = call ("@" call)*
//! call      = name ["(" [argument ("," argument)*] ")"]
//! ```
//!
//! An argument is any text whose brackets and quotes balance. What it means depends on the stage, so
//! it is kept as a span and read later: mostly as SQL, sometimes as a call or a pipeline.

use fuseline_plan::{Diagnostic, Span};
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_until, take_while, take_while1};
use nom::character::complete::{char, satisfy};
use nom::combinator::{opt, recognize, verify};
use nom::error::{ErrorKind, ParseError};
use nom::multi::{many0, many0_count, many1_count};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Offset, Parser};

use crate::Sources;
use crate::catalog::Name;

/// The words that start a statement which is left to SQL.
const SQL_STATEMENTS: [&str; 9] = ["set", "reset", "create", "drop", "show", "describe", "desc", "use", "test"];
const EXPLAIN_DETAILS: [&str; 6] = ["analyze", "logical", "execution", "ir", "json", "dot"];

#[derive(Debug)]
pub(super) enum Statement {
    Sql(Span),
    Let(Name, Pipeline),
    Explain(Vec<Name>, Pipeline),
    Pipeline(Pipeline),
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub head: Step,
    pub stages: Vec<Step>,
}

#[derive(Debug)]
pub(super) struct Step {
    pub call: Call,
    pub annotations: Vec<Call>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub name: Name,
    /// Absent if there are no parentheses.
    pub arguments: Option<Vec<Span>>,
    pub span: Span,
}

impl Call {
    /// The name of a stage, a window or an annotation may be in any letter case.
    pub fn keyword(&self) -> String {
        self.name.text.to_ascii_lowercase()
    }

    pub fn arguments(&self) -> &[Span] {
        self.arguments.as_deref().unwrap_or_default()
    }
}

/// A branch that does not fit says nothing. Once a branch is certain, its failure is a diagnostic.
struct Failure(Option<Box<Diagnostic>>);

impl ParseError<&str> for Failure {
    fn from_error_kind(_: &str, _: ErrorKind) -> Self {
        Self(None)
    }

    fn append(_: &str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

type Parsed<'a, T> = IResult<&'a str, T, Failure>;

fn fail<'a, T>(diagnostic: Diagnostic) -> Parsed<'a, T> {
    Err(nom::Err::Failure(Failure(Some(Box::new(diagnostic)))))
}

fn blank(input: &str) -> Parsed<'_, &str> {
    recognize(many0_count(alt((
        take_while1(|letter: char| letter.is_whitespace() || letter == '\u{feff}'),
        preceded(tag("--"), take_till(|letter| letter == '\n' || letter == '\r')),
        delimited(tag("/*"), take_until("*/"), tag("*/")),
    ))))
    .parse(input)
}

fn symbol<'a>(symbol: &'static str) -> impl Parser<&'a str, Output = &'a str, Error = Failure> {
    preceded(blank, tag(symbol))
}

fn word(input: &str) -> Parsed<'_, &str> {
    let first = satisfy(|letter| letter.is_alphabetic() || letter == '_');
    recognize((first, take_while(|letter: char| letter.is_alphanumeric() || letter == '_'))).parse(input)
}

/// Text in quotes, in which a doubled quote stands for itself.
fn quoted<'a>(quote: char) -> impl Parser<&'a str, Output = &'a str, Error = Failure> {
    recognize(many1_count(delimited(char(quote), take_till(move |letter| letter == quote), char(quote))))
}

fn unquote(quoted: &str) -> String {
    let quote = &quoted[..1];
    quoted[1..quoted.len() - 1].replace(&quote.repeat(2), quote)
}

/// A stretch of the session's text.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub text: &'a str,
    /// The offset at which `text` starts.
    base: usize,
}

impl<'a> Source<'a> {
    pub fn of(sources: &'a Sources, span: Span) -> Self {
        Self { text: sources.text(span), base: span.start }
    }

    /// The first statement, if there is one, and the offset at which the next may start.
    pub fn first_statement(self) -> Result<Option<(Statement, usize)>, Diagnostic> {
        let (input, _) = self.finish((many0_count(symbol(";")), blank).parse(self.text))?;
        if input.is_empty() {
            return Ok(None);
        }
        let (rest, statement) = self.finish(self.statement(input))?;
        let (next, _) = self.finish(blank(rest))?;
        if !next.is_empty() && !next.starts_with(';') {
            let mut error = self.expected("`|>` or `;`", next);
            error.help.get_or_insert_with(|| "join stages with `|>`, and end each statement with `;`".into());
            return Err(error);
        }
        Ok(Some((statement, self.span(next).start)))
    }

    pub fn whole_pipeline(self) -> Result<Pipeline, Diagnostic> {
        self.whole(self.pipeline(self.text))
    }

    pub fn whole_call(self, what: &str) -> Result<Call, Diagnostic> {
        self.whole(self.call(self.text, what))
    }

    /// `name [type] [= value]`, with the spans of the last two.
    pub fn declaration(self) -> Result<(Name, Option<Span>, Option<Span>), Diagnostic> {
        let (rest, name) = self.finish(self.name(self.text))?;
        let (ty, value) = rest.split_once('=').map_or((rest, None), |(ty, value)| (ty, Some(value)));
        Ok((
            name,
            (!ty.trim().is_empty()).then(|| self.span(ty.trim())),
            value.map(|value| self.span(value.trim_start())),
        ))
    }

    /// The name that is the whole text, if it is one.
    pub fn whole_name(self) -> Option<Name> {
        self.whole(self.name(self.text)).ok()
    }

    fn whole<T>(self, parsed: Parsed<'a, T>) -> Result<T, Diagnostic> {
        match self.finish(parsed)? {
            ("", value) => Ok(value),
            (rest, _) => Err(self.expected("`,` or `)`", rest)),
        }
    }

    fn finish<T>(self, parsed: Parsed<'a, T>) -> Result<(&'a str, T), Diagnostic> {
        parsed.map_err(|error| match error {
            nom::Err::Failure(Failure(Some(diagnostic))) => *diagnostic,
            _ => self.expected("a name", self.text),
        })
    }

    fn span(self, part: &str) -> Span {
        let start = self.base + self.text.offset(part);
        Span { start, end: start + part.len() }
    }

    fn expected(self, what: &str, input: &'a str) -> Diagnostic {
        let rest = blank(input).map_or(input, |(rest, _)| rest);
        let token = alt((word, tag("|>"), recognize(satisfy(|_| true)))).parse(rest);
        match token {
            Ok(_) if rest.starts_with("/*") => {
                Diagnostic::new("this comment is never closed").at(self.span(&rest[..2])).help("add `*/`")
            }
            Ok((_, token)) => Diagnostic::new(format!("expected {what}, found `{token}`")).at(self.span(token)),
            Err(_) => Diagnostic::new(format!("expected {what}, but the script ends")).at(self.span(&input[..0])),
        }
    }

    fn name(self, input: &'a str) -> Parsed<'a, Name> {
        let plain = word.map(|word| Name { text: word.to_owned(), span: self.span(word) });
        let in_backticks = quoted('`').map(|name| Name { text: unquote(name), span: self.span(name) });
        preceded(blank, alt((plain, in_backticks))).parse(input)
    }

    fn statement(self, input: &'a str) -> Parsed<'a, Statement> {
        let (rest, first) = opt(word).map(|word| word.unwrap_or_default().to_ascii_lowercase()).parse(input)?;
        // A stream may be called `show`, or the like.
        let names_stream = symbol("|>").parse(rest).is_ok();
        match first.as_str() {
            "let" => self.definition(rest),
            "explain" if !names_stream => {
                let detail = verify(
                    |input| self.name(input),
                    |name: &Name| EXPLAIN_DETAILS.contains(&name.text.to_ascii_lowercase().as_str()),
                );
                let details = many0((detail, opt(symbol(","))).map(|(detail, _)| detail));
                (details, |input| self.pipeline(input)).map(|(all, of)| Statement::Explain(all, of)).parse(rest)
            }
            "select" | "insert" | "with" if !names_stream => {
                let message = format!("a flow script cannot hold {}", first.to_uppercase());
                let help = "put the query in a view with CREATE VIEW, and read that with from(view)";
                fail(Diagnostic::new(message).at(self.span(&input[..first.len()])).help(help))
            }
            sql if SQL_STATEMENTS.contains(&sql) && !names_stream => {
                self.balanced(input, ";").map(|(rest, text)| (rest, Statement::Sql(self.span(text))))
            }
            _ => self.pipeline(input).map(|(rest, pipeline)| (rest, Statement::Pipeline(pipeline))),
        }
    }

    fn definition(self, input: &'a str) -> Parsed<'a, Statement> {
        let Ok((input, name)) = self.name(input) else { return fail(self.expected("a name for the stream", input)) };
        let Ok((input, _)) = symbol("=").parse(input) else { return fail(self.expected("`=`", input)) };
        self.pipeline(input).map(|(rest, pipeline)| (rest, Statement::Let(name, pipeline)))
    }

    fn pipeline(self, input: &'a str) -> Parsed<'a, Pipeline> {
        let head = |input| self.step(input, "a source or the name of a stream");
        let stages = many0(preceded(symbol("|>"), |input| self.step(input, "a stage")));
        (head, stages).map(|(head, stages)| Pipeline { head, stages }).parse(input)
    }

    fn step(self, input: &'a str, what: &str) -> Parsed<'a, Step> {
        let annotations = many0(preceded(symbol("@"), |input| self.call(input, "an annotation")));
        (|input| self.call(input, what), annotations).map(|(call, annotations)| Step { call, annotations }).parse(input)
    }

    fn call(self, input: &'a str, what: &str) -> Parsed<'a, Call> {
        let Ok((input, name)) = self.name(input) else { return fail(self.expected(what, input)) };
        let (rest, arguments) = opt(|input| self.arguments(input)).parse(input)?;
        let span = name.span.to(self.span(&rest[..0]));
        Ok((rest, Call { name, arguments, span }))
    }

    fn arguments(self, input: &'a str) -> Parsed<'a, Vec<Span>> {
        let (mut input, open) = symbol("(").parse(input)?;
        let mut arguments = Vec::new();
        loop {
            if let Ok((rest, _)) = symbol(")").parse(input) {
                return Ok((rest, arguments));
            }
            let (rest, argument) = self.balanced(input, ",);")?;
            let (rest, _) = blank(rest)?;
            if !rest.starts_with([',', ')']) {
                return fail(self.unclosed(open));
            }
            if argument.is_empty() {
                return fail(self.expected("an argument", rest));
            }
            arguments.push(self.span(argument));
            input = rest.strip_prefix(',').unwrap_or(rest);
        }
    }

    /// The text up to one of `stops` outside brackets, without blanks at its ends. It is a loop, so
    /// that no nesting can exhaust the stack.
    fn balanced(self, input: &'a str, stops: &str) -> Parsed<'a, &'a str> {
        let (start, _) = blank(input)?;
        let (mut rest, mut open) = (start, Vec::<&str>::new());
        loop {
            let (next, _) = blank(rest)?;
            if next.is_empty()
                || next.starts_with(|letter| stops.contains(letter) && (open.is_empty() || letter == ';'))
            {
                return match open.pop() {
                    Some(bracket) => fail(self.unclosed(bracket)),
                    None => Ok((rest, &start[..start.offset(rest)])),
                };
            }
            let plain = is_not("'`\"()[],;-/ \t\r\n");
            let (after, token) =
                alt((quoted('\''), quoted('`'), quoted('"'), plain, recognize(satisfy(|_| true)))).parse(next)?;
            match token {
                "'" | "`" | "\"" => return fail(Diagnostic::new("this quote is never closed").at(self.span(token))),
                "/" if after.starts_with('*') => return fail(self.expected("the end of the comment", next)),
                "(" | "[" => open.push(token),
                ")" | "]" => match open.pop() {
                    Some(bracket) if (bracket == "(") == (token == ")") => {}
                    Some(bracket) => return fail(self.unclosed(bracket)),
                    None => {
                        return fail(Diagnostic::new(format!("this `{token}` closes nothing")).at(self.span(token)));
                    }
                },
                _ => {}
            }
            rest = after;
        }
    }

    fn unclosed(self, bracket: &str) -> Diagnostic {
        let closing = if bracket == "(" { ")" } else { "]" };
        Diagnostic::new(format!("this `{bracket}` is never closed"))
            .at(self.span(bracket))
            .help(format!("add `{closing}`"))
    }
}
