//! Lets a row of VALUES that has one column go without parentheses, which sqlparser insists on.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::is_word;

/// Turns `VALUES 1, 2` into `VALUES (1), (2)`.
pub fn parenthesize(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // The rows of a test are not for sqlparser, and may start with their kind.
    if let [first, name, ..] = &tokens[..]
        && is_word(&first.token, "TEST")
        && matches!(name.token, Token::SingleQuotedString(_))
    {
        return tokens;
    }
    let mut list: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let add =
        |list: &mut Vec<TokenWithSpan>, token| list.extend(list.last().map(|it| TokenWithSpan::new(token, it.span)));
    // The depth in brackets of each such list that is open.
    let (mut open, mut depth) = (Vec::new(), 0usize);
    for token in tokens {
        let starts_row = token.token == Token::LParen || is_word(&token.token, "ROW");
        if !starts_row && list.last().is_some_and(|last| is_word(&last.token, "VALUES")) {
            add(&mut list, Token::LParen);
            open.push(depth);
        }
        let is_listed = open.last() == Some(&depth);
        let separates = is_listed && token.token == Token::Comma;
        if separates || (is_listed && ends_list(&token.token) && open.pop().is_some()) {
            add(&mut list, Token::RParen);
        }
        match token.token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        list.push(token);
        if separates {
            add(&mut list, Token::LParen);
        }
    }
    open.iter().for_each(|_| add(&mut list, Token::RParen));
    list
}

fn ends_list(token: &Token) -> bool {
    let clauses = ["UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "OFFSET", "FETCH"];
    matches!(token, Token::RParen | Token::SemiColon) || clauses.iter().any(|word| is_word(token, word))
}
