//! Parses `x < SOME (a, b)` and `x < ALL (a, b)`, where sqlparser takes only a subquery.

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::tokenizer::Token;

use super::forms::Form;
use super::reader::Reader;
use super::tokens::is_word;
use crate::Result;

impl Reader<'_, '_> {
    /// The comparison of `left` with a list, if one comes next. The list is the arguments of a call.
    pub(super) fn quantified_list(&mut self, left: &Expr) -> Result<Option<Expr>> {
        let compare_op = match self.peek(0) {
            Token::Eq => BinaryOperator::Eq,
            Token::Neq => BinaryOperator::NotEq,
            Token::Lt => BinaryOperator::Lt,
            Token::LtEq => BinaryOperator::LtEq,
            Token::Gt => BinaryOperator::Gt,
            Token::GtEq => BinaryOperator::GtEq,
            _ => return Ok(None),
        };
        let [all, any, some] = ["ALL", "ANY", "SOME"].map(|word| is_word(self.peek(1), word));
        if !(all || any || some) || *self.peek(2) != Token::LParen || self.sees_query(3) {
            return Ok(None);
        }
        let start = self.here();
        self.advance();
        self.advance();
        let items = self.parenthesized(Self::expr)?;
        let list = match &items[..] {
            [Expr::Subquery(_)] => items.into_iter().next(),
            _ => Some(Form::List.with(items, self.since(start))),
        };
        Ok(list.map(|list| {
            let (left, right) = (Box::new(left.clone()), Box::new(list));
            if all {
                Expr::AllOp { left, compare_op, right }
            } else {
                Expr::AnyOp { left, compare_op, right, is_some: some }
            }
        }))
    }
}
