//! Parses the clauses of the JSON functions into constant words, which follow or lead their values.

use fuseline_expr::TypeKind;
use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{Expr, Value};
use sqlparser::dialect::Precedence;
use sqlparser::tokenizer::Token;

use super::forms::{self, Form};
use super::reader::Reader;
use crate::Result;

impl Reader<'_, '_> {
    /// Reads the parentheses after `name`, if that is a JSON function with clauses.
    pub(super) fn json_call(&mut self, name: &str, start: Span) -> Result<Option<Expr>> {
        if !["JSON_EXISTS", "JSON_VALUE", "JSON_QUERY", "JSON_OBJECT", "JSON_ARRAY"].contains(&name) {
            return Ok(None);
        }
        self.expect_token(Token::LParen)?;
        let (arguments, returned) = match name {
            "JSON_OBJECT" => (self.json_items("NULL", Self::json_entry)?, None),
            "JSON_ARRAY" => (self.json_items("ABSENT", |reader| Ok(vec![reader.expr()?]))?, None),
            _ => self.json_path_arguments(name)?,
        };
        self.expect_token(Token::RParen)?;
        let span = self.since(start);
        let call = forms::call(name, arguments, span);
        Ok(Some(match returned {
            Some(target) => Form::Cast.with(vec![call, forms::value(Value::Placeholder(String::new()), target)], span),
            None => call,
        }))
    }

    fn clause_word(&self, word: &str) -> Expr {
        forms::string(word, self.here())
    }

    fn json_items(&mut self, usually: &'static str, item: fn(&mut Self) -> Result<Vec<Expr>>) -> Result<Vec<Expr>> {
        let is_empty = *self.peek(0) == Token::RParen || self.sees("NULL ON NULL") || self.sees("ABSENT ON NULL");
        let items = if is_empty { Vec::new() } else { self.list(item)? };
        let on_null = ["NULL", "ABSENT"].into_iter().find(|word| self.eat(&format!("{word} ON NULL")));
        Ok([self.clause_word(on_null.unwrap_or(usually))].into_iter().chain(items.into_iter().flatten()).collect())
    }

    /// `[KEY] key VALUE value`, or `key : value`.
    fn json_entry(&mut self) -> Result<Vec<Expr>> {
        if !self.sees("KEY VALUE") {
            self.eat("KEY");
        }
        let key = self.tighter_than(Precedence::Between)?;
        if !self.eat_token(Token::Colon) && !self.eat("VALUE") {
            return Err(self.expected("VALUE").help("write JSON_OBJECT('key' VALUE value, ...)"));
        }
        Ok(vec![key, self.expr()?])
    }

    /// The arguments, and the span of the type after RETURNING.
    fn json_path_arguments(&mut self, name: &str) -> Result<(Vec<Expr>, Option<Span>)> {
        let mut arguments = vec![self.expr()?];
        self.expect_token(Token::Comma)?;
        arguments.push(self.expr()?);
        if name == "JSON_EXISTS" {
            let answers = ["TRUE", "FALSE", "UNKNOWN", "ERROR"];
            let on_error = answers.into_iter().find(|word| self.eat(&format!("{word} ON ERROR")));
            arguments.push(self.clause_word(on_error.unwrap_or("FALSE")));
            return Ok((arguments, None));
        }
        let (mut returned, mut result) = (None, "STRING");
        if self.eat("RETURNING") {
            let start = self.here();
            let kind = self.data_type()?.kind;
            returned = Some(self.since(start));
            match kind {
                TypeKind::Array(_) if name == "JSON_QUERY" => result = "ARRAY",
                kind if name == "JSON_QUERY" && !kind.is_text() => {
                    let error = Diagnostic::new(format!("JSON_QUERY cannot return {kind}")).at(returned);
                    return Err(error.help("it returns a STRING or an ARRAY<STRING>; JSON_VALUE returns scalars"));
                }
                _ => {}
            }
        }
        if name == "JSON_QUERY" {
            let wrapper = self.json_wrapper()?;
            arguments.extend([result, wrapper].map(|word| self.clause_word(word)));
            arguments.extend(self.on_failures(vec![self.clause_word("NULL")], Self::query_fallback)?);
        } else {
            let null = vec![self.clause_word("DEFAULT"), forms::value(Value::Null, self.here())];
            arguments.extend(self.on_failures(null, Self::value_fallback)?);
        }
        Ok((arguments, returned))
    }

    fn json_wrapper(&mut self) -> Result<&'static str> {
        let wrapper = if self.eat("WITH CONDITIONAL") {
            "CONDITIONAL"
        } else if self.eat("WITH UNCONDITIONAL") || self.eat("WITH") {
            "UNCONDITIONAL"
        } else if self.eat("WITHOUT") {
            "WITHOUT"
        } else {
            return Ok("WITHOUT");
        };
        self.eat("ARRAY");
        self.expect("WRAPPER").map(|()| wrapper)
    }

    /// What is to happen ON EMPTY, and then what ON ERROR.
    fn on_failures(&mut self, usually: Vec<Expr>, fallback: fn(&mut Self) -> Result<Vec<Expr>>) -> Result<Vec<Expr>> {
        let mut fallbacks = [usually.clone(), usually];
        while *self.peek(0) != Token::RParen {
            let chosen = fallback(self)?;
            self.expect("ON")?;
            fallbacks[usize::from(self.one_of("EMPTY or ERROR", &["EMPTY", "ERROR"])? == "ERROR")] = chosen;
        }
        Ok(fallbacks.into_iter().flatten().collect())
    }

    fn value_fallback(&mut self) -> Result<Vec<Expr>> {
        let word = self.one_of("`)`, NULL, ERROR or DEFAULT", &["NULL", "ERROR", "DEFAULT"])?;
        let value = if word == "DEFAULT" { self.expr()? } else { forms::value(Value::Null, self.here()) };
        Ok(vec![self.clause_word(if word == "ERROR" { word } else { "DEFAULT" }), value])
    }

    fn query_fallback(&mut self) -> Result<Vec<Expr>> {
        let choices = ["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"];
        let words = self.one_of("`)`, NULL, ERROR, EMPTY ARRAY or EMPTY OBJECT", &choices)?;
        Ok(vec![self.clause_word(words.trim_start_matches("EMPTY "))])
    }
}
