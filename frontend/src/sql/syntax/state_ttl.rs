//! Parses the hint `STATE_TTL('table' = '1 d', ...)`, which the tokenizer has made part of its SELECT.

use fuseline_plan::units::parse_duration;
use fuseline_plan::{Diagnostic, Span};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{parse, tokens_of};
use crate::catalog::Name;
use crate::{Result, Sources};

/// Each table that the hint names, with its milliseconds.
pub fn hinted_ttls(sources: &Sources, select: Span) -> Result<Vec<(Name, i64)>> {
    let Some(open) = sources.text(select).rfind("/*+") else { return Ok(Vec::new()) };
    let inside = Span { start: select.start + open + "/*+".len(), end: select.end - "*/".len() };
    parse(tokens_of(sources, inside), |reader| {
        let mut ttls = Vec::new();
        while *reader.peek(0) != Token::EOF {
            if reader.eat("STATE_TTL") {
                ttls.extend(reader.parenthesized(Reader::table_and_ttl)?);
            } else {
                reader.advance();
            }
        }
        Ok(ttls)
    })
}

impl Reader<'_, '_> {
    fn table_and_ttl(&mut self) -> Result<(Name, i64)> {
        let table = match self.peek(0) {
            Token::Word(_) => self.name()?,
            _ => Name { span: self.here(), text: self.string("a table's name")? },
        };
        self.expect_token(Token::Eq)?;
        let (span, text) = (self.here(), self.string("a duration")?);
        let ttl = parse_duration(&text).ok_or_else(|| {
            Diagnostic::new(format!("`{text}` is not a duration")).at(span).help("write one such as '90 s' or '1d'")
        })?;
        Ok((table, i64::try_from(ttl.as_micros().div_ceil(1_000)).unwrap_or(i64::MAX)))
    }
}
