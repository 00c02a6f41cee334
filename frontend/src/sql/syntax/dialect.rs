//! Flink's dialect for sqlparser.
//!
//! sqlparser parses the clauses of a query, infix operators and argument lists. Every operand goes
//! through [`Reader::operand`], which never backtracks. So the first mistake that it finds is the
//! real one, and it is kept here while sqlparser unwinds or tries other readings.

use std::cell::{Cell, RefCell};

use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::Expr;
use sqlparser::dialect::{AnsiDialect, Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};

use super::reader::Reader;
use super::tokens::{bare_word, span_of};
use super::words::is_reserved;

/// A chain of operators is a tree as deep as it is long, and dropping it takes stack.
const MAX_OPERATORS: usize = 100_000;

/// The state of one parse.
#[derive(Debug, Default)]
pub struct Flink {
    failure: RefCell<Option<Diagnostic>>,
    operators: Cell<usize>,
}

impl Flink {
    pub fn failure(&self) -> Option<Diagnostic> {
        self.failure.borrow().clone()
    }

    fn fail(&self, error: Diagnostic) -> ParserError {
        self.failure.borrow_mut().get_or_insert(error);
        // The one error after which sqlparser tries nothing else.
        ParserError::RecursionLimitExceeded
    }

    pub fn count_operator(&self, span: Span) -> Result<(), Diagnostic> {
        self.operators.set(self.operators.get() + 1);
        if self.operators.get() <= MAX_OPERATORS {
            return Ok(());
        }
        let error = Diagnostic::new(format!("a statement may hold at most {MAX_OPERATORS} operators"));
        Err(error.at(span).help("write a long chain of ORs as `x IN (...)`, or split the statement into views"))
    }
}

/// A reserved word after AS is let through, so that the binder can advise backticks.
fn is_alias(explicit: bool, parser: &Parser) -> bool {
    explicit || !bare_word(&parser.get_current_token().token).is_some_and(is_reserved)
}

impl Dialect for Flink {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn is_select_item_alias(&self, explicit: bool, _: &Keyword, parser: &mut Parser) -> bool {
        is_alias(explicit, parser)
    }

    fn is_table_factor_alias(&self, explicit: bool, _: &Keyword, parser: &mut Parser) -> bool {
        is_alias(explicit, parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Between | Precedence::Like => AnsiDialect {}.prec_value(Precedence::Eq) + 1,
            other => AnsiDialect {}.prec_value(other),
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        Some(Reader { parser, dialect: self }.operand().map_err(|error| self.fail(error)))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        let counted = self.count_operator(span_of(parser.peek_token_ref().span));
        let own = counted.and_then(|()| Reader { parser, dialect: self }.quantified_list(left));
        own.map_err(|error| self.fail(error)).transpose()
    }
}
