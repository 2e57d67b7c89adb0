//! A place among tokens, for the passes that come before the parser.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Looks at the tokens from one place on, and at those before it.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub tokens: &'a [TokenWithSpan],
    pub at: usize,
}

impl<'a> Place<'a> {
    pub fn token(self, offset: isize) -> &'a Token {
        self.at.checked_add_signed(offset).and_then(|at| self.tokens.get(at)).map_or(&Token::EOF, |found| &found.token)
    }

    /// Whether these unquoted words, given with spaces between them, start `offset` tokens from here.
    pub fn sees(self, offset: isize, words: &str) -> bool {
        let is_word = |(offset, wanted): (isize, &str)| matches!(self.token(offset), Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted));
        (offset..).zip(words.split(' ')).all(is_word)
    }

    pub fn sees_any(self, offset: isize, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.sees(offset, words))
    }

    pub fn keyword(self) -> Keyword {
        if let Token::Word(word) = self.token(0) { word.keyword } else { Keyword::NoKeyword }
    }
}
