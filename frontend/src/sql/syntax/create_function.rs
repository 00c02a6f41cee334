//! Parses CREATE FUNCTION and DROP FUNCTION.

use fuseline_expr::Type;
use sqlparser::ast::Expr;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::statement::{Creation, Replace, Statement};
use crate::Result;
use crate::catalog::{Lifetime, Name};
use crate::sql::refusal::unsupported;

pub struct CreateFunction {
    pub name: Name,
    pub parameters: Vec<(Name, Type)>,
    pub returns: Option<Type>,
    pub body: Expr,
    pub replaces: bool,
}

impl Reader<'_, '_> {
    /// Reads up to the word FUNCTION, if the statement is about one.
    pub(super) fn function_lifetime(&mut self) -> Option<Lifetime> {
        if self.eat("TEMPORARY FUNCTION") || self.eat("TEMPORARY SYSTEM FUNCTION") {
            return Some(Lifetime::Temporary);
        }
        self.eat("FUNCTION").then_some(Lifetime::Permanent)
    }

    pub(super) fn create_function(&mut self, lifetime: Lifetime, replace: Replace) -> Result<Statement> {
        let creation = Creation { lifetime, if_not_exists: self.if_not_exists()? };
        let (name, replaces) = (self.name()?, replace != Replace::Never);
        if self.sees("AS") {
            let instead = format!("write it as an expression: CREATE FUNCTION {}(x INT) AS x + 1", name.text);
            return Err(unsupported("a function that is a Java, Scala or Python class", &instead).at(self.here()));
        }
        let parameters = match self.parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            true => Vec::new(),
            false => self.parenthesized(|reader| Ok((reader.name()?, reader.data_type()?)))?,
        };
        let returns = if self.eat("RETURNS") { Some(self.data_type()?) } else { None };
        self.expect("AS")?;
        Ok(Statement::CreateFunction(
            creation,
            Box::new(CreateFunction { name, parameters, returns, replaces, body: self.expr()? }),
        ))
    }

    pub(super) fn drop_function(&mut self, lifetime: Lifetime) -> Result<Statement> {
        Ok(Statement::DropFunction { lifetime, if_exists: self.eat("IF EXISTS"), name: self.name()? })
    }
}
