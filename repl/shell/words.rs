//! Cuts unfinished input into pieces. Unlike the parser's tokenizer, it takes any text.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// In backticks.
    Name,
    Text,
    Number,
    Comment,
    Space,
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub kind: Kind,
    pub start: usize,
    pub text: &'a str,
}

impl Piece<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self.kind, Kind::Space | Kind::Comment)
    }

    /// Without its backticks.
    pub fn name(&self) -> &str {
        self.text.trim_matches('`')
    }
}

/// Together they are the whole text. A quote or a comment that is not closed runs to its end.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let through = |opening: usize, closing: &str| {
            rest[opening..].find(closing).map_or(rest.len(), |at| opening + at + closing.len())
        };
        let run = |goes_on: fn(char) -> bool| rest.find(|letter| !goes_on(letter)).unwrap_or(rest.len());
        let (kind, length) = match first {
            '\'' => (Kind::Text, through(1, "'")),
            '`' => (Kind::Name, through(1, "`")),
            _ if rest.starts_with("--") => (Kind::Comment, run(|letter| letter != '\n')),
            _ if rest.starts_with("/*") => (Kind::Comment, through(2, "*/")),
            _ if rest.starts_with("|>") => (Kind::Symbol, 2),
            _ if first.is_ascii_digit() => {
                (Kind::Number, run(|letter| letter.is_ascii_alphanumeric() || letter == '.'))
            }
            _ if is_of_word(first) => (Kind::Word, run(is_of_word)),
            _ if first.is_whitespace() => (Kind::Space, run(char::is_whitespace)),
            _ => (Kind::Symbol, first.len_utf8()),
        };
        pieces.push(Piece { kind, start, text: &rest[..length] });
        start += length;
    }
    pieces
}

fn is_of_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
