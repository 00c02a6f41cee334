//! Words syntax errors, and guesses their remedy from the tokens around them.

use fuseline_expr::MAX_DEPTH;
use fuseline_expr::spelling::nearest;
use fuseline_plan::{Diagnostic, Span};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{HINT, bare_word, is_word, offset_of, span_of};
use super::words::{CLAUSES, OTHERS, STATEMENTS, is_reserved};

/// The deepest nesting of brackets in a statement.
const MAX_BRACKETS: usize = 500;

/// The most UNIONs and their kin in a statement.
const MAX_SET_OPERATORS: usize = 20_000;

pub const END: &str = "the end of the statement";

/// Refuses, ahead of parsing, tokens that are never right and nesting that would take too much stack.
pub fn screen(tokens: &[TokenWithSpan]) -> Result<(), Diagnostic> {
    let (mut depth, mut set_operators) = (0usize, 0);
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ if ["UNION", "EXCEPT", "INTERSECT", "MINUS"].iter().any(|word| is_word(token, word)) => {
                set_operators += 1
            }
            _ => {}
        }
        let error = if depth > MAX_BRACKETS {
            Some(too_deep("brackets are", MAX_BRACKETS))
        } else if set_operators > MAX_SET_OPERATORS {
            let error = Diagnostic::new(format!("a statement may unite at most {MAX_SET_OPERATORS} queries"));
            Some(error.help("write constant rows as one VALUES list"))
        } else {
            foreign(token)
        };
        if let Some(error) = error {
            return Err(error.at(span_of(*span)));
        }
    }
    Ok(())
}

/// The error for a token of another dialect.
fn foreign(token: &Token) -> Option<Diagnostic> {
    let no_operator = |help: &str| Diagnostic::new(format!("`{token}` is not an operator")).help(help);
    Some(match token {
        Token::DoubleQuotedString(text) => Diagnostic::new("double quotes have no meaning in Flink SQL").help(format!(
            "write a string in single quotes, '{}', and a name in backticks",
            shortened(text).replace('\'', "''")
        )),
        Token::Char(quote @ ('‘' | '’' | '“' | '”')) => {
            Diagnostic::new(format!("{quote} is a typographic quote")).help("write a string in plain single quotes: '")
        }
        Token::DoubleColon => no_operator("write `CAST(value AS type)`"),
        Token::DoubleEq => no_operator("compare with `=`"),
        Token::Overlap => no_operator("write `AND`"),
        _ => return None,
    })
}

pub fn too_deep(what: &str, limit: usize) -> Diagnostic {
    Diagnostic::new(format!("{what} nested more than {limit} levels deep"))
        .help("flatten it, or compute the inner parts in a view")
}

pub fn reserved(word: &str, span: Span) -> Diagnostic {
    Diagnostic::new(format!("`{word}` is a reserved word")).at(span).help(backticks(word))
}

fn backticks(word: &str) -> String {
    format!("to use it as a name, write it in backticks: `{word}`")
}

pub fn string_as_name(text: &str, span: Span) -> Diagnostic {
    // sqlparser keeps no place for some of these.
    let place = (span != Span::default()).then_some(span);
    let text = shortened(text);
    Diagnostic::new(format!("expected a name, found the string '{text}'")).at(place).help(backticks(&text))
}

pub fn misplaced_hint(span: Span) -> Diagnostic {
    let help = "put it right after a table's name, before any alias";
    Diagnostic::new("an OPTIONS hint cannot stand here").at(span).help(help)
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.into(),
    }
}

pub fn found(what: &str, token: &TokenWithSpan) -> Diagnostic {
    let found = match &token.token {
        Token::EOF => END.into(),
        // It may be a password.
        Token::SingleQuotedString(_) => "a string".into(),
        Token::Word(word) => format!("`{}`", shortened(&word.value)),
        other => format!("`{}`", shortened(&other.to_string())),
    };
    Diagnostic::new(format!("expected {what}, found {found}")).at(span_of(token.span))
}

/// The error for the token at `index`, where `what` should have been.
pub fn expected(what: &str, parser: &Parser, index: usize) -> Diagnostic {
    let token = parser.token_at(index);
    let before = |back: usize| index.checked_sub(back).map(|at| parser.token_at(at));
    let is_hint = |token: &TokenWithSpan| matches!(&token.token, Token::Placeholder(text) if text == HINT);
    if is_hint(token) || (token.token == Token::LParen && is_hint(parser.token_at(index + 1))) {
        return misplaced_hint(span_of(token.span));
    }
    let next = parser.token_at(index + 1);
    if (is_word(&token.token, "GROUP") || is_word(&token.token, "ORDER"))
        && matches!(next.token, Token::Word(_))
        && !CLAUSES.iter().any(|word| is_word(&next.token, word))
    {
        return found("BY", next).help(format!("write `{} BY`", token.token));
    }
    if let Some(previous) = before(1) {
        if what == END && STATEMENTS.iter().any(|word| is_word(&token.token, word)) {
            let error = Diagnostic::new(format!("missing semicolon before `{}`", token.token));
            return error.at(span_of(previous.span)).help("end each statement with `;`");
        }
        // A mistyped keyword is taken for an alias, and the parser stumbles one token later.
        if before(2).is_some_and(|operand| ends_operand(&operand.token))
            && let Some(meant) = keyword_near(&previous.token)
        {
            let error = Diagnostic::new(format!("`{}` is not a keyword", previous.token));
            return error.at(span_of(previous.span)).help(format!("did you mean `{meant}`?"));
        }
    }
    let error = found(what, token);
    match (keyword_near(&token.token), bare_word(&token.token)) {
        (Some(meant), _) => error.help(format!("did you mean `{meant}`?")),
        (None, Some(word)) if is_reserved(word) => error.help(format!("`{word}` is reserved; {}", backticks(word))),
        _ if before(1).is_some_and(|previous| previous.token == Token::Comma) => error.help("remove the last comma"),
        _ => error,
    }
}

fn ends_operand(token: &Token) -> bool {
    match token {
        Token::Word(_) => !bare_word(token).is_some_and(is_reserved),
        other => matches!(other, Token::RParen | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_)),
    }
}

fn keyword_near(token: &Token) -> Option<&'static str> {
    let typed = bare_word(token).filter(|word| !is_reserved(word))?;
    let meant = nearest(typed, CLAUSES.iter().chain(STATEMENTS).chain(OTHERS).copied())?;
    (!meant.eq_ignore_ascii_case(typed)).then_some(meant)
}

/// Rewords one of sqlparser's errors, which are strings that end in their place.
pub fn translate(error: &ParserError, parser: &Parser) -> Diagnostic {
    let here = span_of(parser.get_current_token().span);
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return too_deep("the expression is", MAX_DEPTH).at(here);
    };
    let (message, column) = text.rsplit_once(" at Line: 1, Column: ").unwrap_or((text, ""));
    let offset = column.parse().map_or(here.start, offset_of);
    let reached = |token: &TokenWithSpan| token.token == Token::EOF || span_of(token.span).start >= offset;
    let index = (0..usize::MAX).find(|&at| reached(parser.token_at(at))).unwrap_or_default();
    match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
        Some((what, _)) if what.chars().count() == 1 => expected(&format!("`{what}`"), parser, index),
        Some(("identifier", _)) => expected("a name", parser, index),
        Some((what, _)) => expected(what, parser, index),
        None => expected("something else", parser, index),
    }
}
