//! Parses JSON_OBJECTAGG, the one aggregate with keywords among its arguments.

use fuseline_plan::Span;
use sqlparser::ast::{Expr, NullTreatment};
use sqlparser::tokenizer::Token;

use super::forms;
use super::reader::Reader;
use crate::Result;

impl Reader<'_, '_> {
    /// Reads what follows the name.
    pub(super) fn object_aggregate(&mut self, start: Span) -> Result<Expr> {
        self.expect_token(Token::LParen)?;
        if !self.sees("KEY VALUE") {
            self.eat("KEY");
        }
        let key = self.expr()?;
        self.expect("VALUE")?;
        let value = self.expr()?;
        let absent = !self.eat("NULL ON NULL") && self.eat("ABSENT ON NULL");
        self.expect_token(Token::RParen)?;
        let mut filter = None;
        if self.eat("FILTER") {
            self.expect_token(Token::LParen)?;
            self.expect("WHERE")?;
            filter = Some(Box::new(self.expr()?));
            self.expect_token(Token::RParen)?;
        }
        let mut call = forms::call("JSON_OBJECTAGG", vec![key, value], self.since(start));
        if let Expr::Function(function) = &mut call {
            (function.filter, function.null_treatment) = (filter, absent.then_some(NullTreatment::IgnoreNulls));
        }
        Ok(call)
    }
}
