//! Parses MATCH_RECOGNIZE.
//!
//! sqlparser lacks parts of the clause and has no hook for it. So the clause is cut out of the
//! tokens, and a PIVOT that holds its span takes its place: that wraps the right table and takes an
//! alias in the same way. The binder then has the span parsed here.

use fuseline_plan::{Appetite, Diagnostic, Repeat, Span};
use sqlparser::ast::{Expr, TableFactor, Value};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::forms::place;
use super::reader::Reader;
use super::tokens::{is_word, located, span_of};
use crate::Result;
use crate::catalog::Name;
use crate::sql::refusal::unsupported;

/// A number that no user can write.
const MARK: &str = "MATCH_RECOGNIZE";

pub struct MatchRecognize {
    pub partition: Vec<Name>,
    pub order: Vec<Ordering>,
    pub measures: Vec<(Expr, Name)>,
    pub skip: SkipClause,
    pub pattern: Vec<(Name, Repeat)>,
    pub within: Option<Expr>,
    pub definitions: Vec<(Name, Expr)>,
}

pub struct Ordering {
    pub column: Name,
    pub descending: bool,
    pub nulls_first: bool,
}

pub enum SkipClause {
    ToNextRow,
    PastLastRow,
    ToFirst(Name),
    ToLast(Name),
}

pub(super) fn stand_in(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut tokens, mut kept) = (tokens.into_iter().peekable(), Vec::new());
    while let Some(first) = tokens.next() {
        if !is_word(&first.token, MARK) || tokens.peek().is_none_or(|next| next.token != Token::LParen) {
            kept.push(first);
            continue;
        }
        let mut depth = 0;
        let close = tokens.find(|next| {
            depth += i32::from(next.token == Token::LParen) - i32::from(next.token == Token::RParen);
            depth == 0
        });
        let start = span_of(first.span);
        let unclosed = || Diagnostic::new("this MATCH_RECOGNIZE is never closed").at(start).help("add `)`");
        let whole = located(start.to(span_of(close.ok_or_else(unclosed)?.span)));
        let (word, mark) = (Token::make_keyword, || Token::Number(MARK.into(), false));
        let head = [word("PIVOT"), Token::LParen, word("COUNT"), Token::LParen, Token::RParen, word("FOR"), mark()];
        let tail = [word("IN"), Token::LParen, mark(), Token::RParen, Token::RParen];
        kept.extend(head.into_iter().chain(tail).map(|token| TokenWithSpan::new(token, whole)));
    }
    Ok(kept)
}

/// The span of the MATCH_RECOGNIZE that a PIVOT stands for, if it does.
pub fn stood_in_for(factor: &TableFactor) -> Option<Span> {
    let TableFactor::Pivot { value_column, .. } = factor else { return None };
    let [mark @ Expr::Value(literal)] = value_column.as_slice() else { return None };
    matches!(&literal.value, Value::Number(digits, _) if digits == MARK).then(|| place(mark))
}

impl Reader<'_, '_> {
    pub(super) fn match_recognize(&mut self) -> Result<MatchRecognize> {
        self.expect_token(Token::LParen)?;
        let partition = if self.eat("PARTITION BY") { self.list(Self::last_name)? } else { Vec::new() };
        self.expect("ORDER BY").map_err(|error| error.help("order the rows by their time attribute: ORDER BY ts"))?;
        let order = self.list(Self::ordering)?;
        let measures = if self.eat("MEASURES") { self.list(Self::measure)? } else { Vec::new() };
        if self.sees("ALL ROWS") {
            let instead = "write ONE ROW PER MATCH, and gather the rows' values with aggregates in MEASURES";
            return Err(unsupported("ALL ROWS PER MATCH", instead).at(self.here()));
        }
        if self.eat("ONE") {
            self.expect("ROW PER MATCH")?;
        }
        let skip = if self.eat("AFTER") { self.skip_clause()? } else { SkipClause::ToNextRow };
        self.expect("PATTERN")?;
        let pattern = self.pattern()?;
        let within = if self.eat("WITHIN") { Some(self.operand()?) } else { None };
        if self.sees("SUBSET") {
            return Err(unsupported("SUBSET", "name each variable in the expression").at(self.here()));
        }
        self.expect("DEFINE")?;
        let definitions = self.list_until(Token::RParen, |reader| {
            let variable = reader.name()?;
            reader.expect("AS")?;
            Ok((variable, reader.expr()?))
        })?;
        Ok(MatchRecognize { partition, order, measures, skip, pattern, within, definitions })
    }

    /// A column, whose qualifier can only be that of the one table.
    fn last_name(&mut self) -> Result<Name> {
        let mut name = self.name()?;
        while self.eat_token(Token::Period) {
            name = self.name()?;
        }
        Ok(name)
    }

    fn ordering(&mut self) -> Result<Ordering> {
        let column = self.last_name()?;
        let descending = !self.eat("ASC") && self.eat("DESC");
        let nulls_first =
            if self.eat("NULLS") { self.one_of("FIRST or LAST", &["FIRST", "LAST"])? == "FIRST" } else { !descending };
        Ok(Ordering { column, descending, nulls_first })
    }

    fn measure(&mut self) -> Result<(Expr, Name)> {
        // With one row for each match, the two mean the same.
        let _ = matches!(self.peek(2), Token::LParen | Token::Period) && (self.eat("FINAL") || self.eat("RUNNING"));
        let value = self.expr()?;
        self.expect("AS")?;
        Ok((value, self.name()?))
    }

    fn skip_clause(&mut self) -> Result<SkipClause> {
        self.expect("MATCH SKIP")?;
        if self.one_of("PAST or TO", &["PAST", "TO"])? == "PAST" {
            return self.expect("LAST ROW").map(|()| SkipClause::PastLastRow);
        }
        Ok(if self.eat("NEXT ROW") {
            SkipClause::ToNextRow
        } else if self.eat("FIRST") {
            SkipClause::ToFirst(self.name()?)
        } else {
            self.eat("LAST");
            SkipClause::ToLast(self.name()?)
        })
    }

    fn pattern(&mut self) -> Result<Vec<(Name, Repeat)>> {
        self.expect_token(Token::LParen)?;
        let mut pattern = Vec::new();
        while pattern.is_empty() || !self.eat_token(Token::RParen) {
            let foreign = match self.peek(0) {
                Token::LParen => Some(("a group in a pattern", "write its variables out, each with its own name")),
                Token::Pipe => Some(("`|` in a pattern", "use one variable, whose condition has an OR")),
                Token::Caret | Token::LBrace => Some(("an anchor or an exclusion in a pattern", "remove it")),
                _ if self.sees("PERMUTE") => Some(("PERMUTE", "write a query for each order, and unite them")),
                _ => None,
            };
            if let Some((what, instead)) = foreign {
                return Err(unsupported(what, instead).at(self.here()));
            }
            pattern.push((self.name()?, self.repeat()?));
        }
        Ok(pattern)
    }

    fn repeat(&mut self) -> Result<Repeat> {
        let start = self.here();
        let (least, most) = if self.eat_token(Token::Mul) {
            (0, None)
        } else if self.eat_token(Token::Plus) {
            (1, None)
        } else if self.eat_question_mark() {
            (0, Some(1))
        } else if self.eat_token(Token::LBrace) {
            let least = self.repetitions()?;
            let most = if self.eat_token(Token::Comma) { self.repetitions()? } else { least };
            self.expect_token(Token::RBrace)?;
            (least.unwrap_or(0), most)
        } else {
            (1, Some(1))
        };
        if most.is_some_and(|most| most < least.max(1)) {
            let error = Diagnostic::new("this quantifier allows no number of rows").at(self.since(start));
            return Err(error.help("write {least,most}, where the most is at least 1 and not below the least"));
        }
        let appetite = match (self.eat_question_mark(), least, most) {
            (true, ..) => Appetite::Reluctant,
            (false, 0, Some(1)) => Appetite::Eager,
            (false, ..) => Appetite::Greedy,
        };
        Ok(Repeat { least, most, appetite })
    }

    fn eat_question_mark(&mut self) -> bool {
        self.eat_token(Token::Placeholder("?".into()))
    }

    fn repetitions(&mut self) -> Result<Option<u32>> {
        let Token::Number(digits, _) = self.peek(0) else { return Ok(None) };
        let count = digits.parse().map_err(|_| self.expected("a whole number of rows"))?;
        self.advance();
        Ok(Some(count))
    }
}
