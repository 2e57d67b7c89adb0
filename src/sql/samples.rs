//! Reads the many ways to write a sample, and gives the one that the parser knows.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::place::Place;
use crate::error::{Error, Result};

const METHODS: [&str; 3] = ["SYSTEM", "BERNOULLI", "RESERVOIR"];

/// `[method] (amount [unit]) [REPEATABLE (seed)]`, or DuckDB's `amount [unit] [(method [, seed])]`.
pub struct Sample {
    /// How many tokens it has.
    pub length: usize,
    amount: Token,
    is_percent: bool,
    seed: Option<Token>,
}

struct Reader<'a>(Place<'a>);

impl Reader<'_> {
    fn take_if(&mut self, is_there: bool) -> bool {
        self.0.at += usize::from(is_there);
        is_there
    }

    fn take(&mut self, token: &Token) -> bool {
        self.take_if(self.0.token(0) == token)
    }

    fn take_any(&mut self, words: &[&str]) -> bool {
        self.take_if(self.0.sees_any(0, words))
    }

    fn expect(&mut self, token: &Token) -> Option<()> {
        self.take(token).then_some(())
    }

    fn number(&mut self) -> Option<Token> {
        let token = self.0.token(0);
        self.take_if(matches!(token, Token::Number(..) | Token::Placeholder(_))).then(|| token.clone())
    }

    fn sample(&mut self) -> Option<Sample> {
        let start = self.0.at;
        let takes_percent = self.0.sees_any(0, &METHODS[..2]);
        self.take_any(&METHODS);
        let is_parenthesized = self.take(&Token::LParen);
        let amount = self.number()?;
        let is_percent =
            self.take(&Token::Mod) || self.take_any(&["PERCENT"]) || (!self.take_any(&["ROWS"]) && takes_percent);
        let mut seed = None;
        if is_parenthesized {
            self.expect(&Token::RParen)?;
        } else if self.take(&Token::LParen) {
            self.take_any(&METHODS).then_some(())?;
            seed = if self.take(&Token::Comma) { Some(self.number()?) } else { None };
            self.expect(&Token::RParen)?;
        }
        if self.take_any(&["REPEATABLE"]) {
            self.expect(&Token::LParen)?;
            seed = Some(self.number()?);
            self.expect(&Token::RParen)?;
        }
        Some(Sample { length: self.0.at - start, amount, is_percent, seed })
    }
}

impl Sample {
    pub fn read(place: Place) -> Result<Self> {
        Reader(place).sample().ok_or_else(|| {
            Error::syntax("a sample is written (10 PERCENT) or (100 ROWS), and may be followed by REPEATABLE (seed)")
        })
    }

    /// What follows the word `TABLESAMPLE`.
    pub fn as_clause(&self) -> Vec<Token> {
        let unit = Token::make_keyword(if self.is_percent { "PERCENT" } else { "ROWS" });
        let mut tokens = vec![Token::LParen, self.amount.clone(), unit, Token::RParen];
        if let Some(seed) = &self.seed {
            tokens.extend([Token::make_keyword("REPEATABLE"), Token::LParen, seed.clone(), Token::RParen]);
        }
        tokens
    }

    /// What follows the name of a table that stands before the others in `FROM`.
    pub fn as_clause_of_table(&self) -> Vec<Token> {
        [vec![Token::make_keyword("TABLESAMPLE")], self.as_clause(), vec![Token::Comma]].concat()
    }
}
