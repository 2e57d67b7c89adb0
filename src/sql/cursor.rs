//! A position in the tokens, with the small steps that our own grammar is made of.

use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::connectives::reshaped;
use super::depth::Depth;
use super::grammar::Grammar;
use super::{Argument, ArgumentList, Limits, Relation};
use crate::error::{Error, Kind, Result};
use crate::model::{Name, Path};

/// The parser, with the relations that have been lifted out so far.
pub struct Cursor {
    pub parser: Parser<'static>,
    pub relations: Vec<Relation>,
    pub depth: Depth,
    limits: Limits,
    /// What the tokens were read from.
    text: String,
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::RecursionLimitExceeded => crate::resources::check().err().unwrap_or_else(|| {
                Self::new(Kind::LimitExceeded, "the statement is nested deeper than limits.nesting allows")
            }),
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::syntax(without_quoted_token(&message))
            }
        }
    }
}

/// The token that a parser stumbled on may be a storage key, so a quoted one is not repeated.
fn without_quoted_token(message: &str) -> String {
    // This message holds the token as Rust prints it.
    if message.starts_with("No infix parser") {
        let place = message.rfind(" at Line: ").map_or("", |start| &message[start..]);
        return format!("this operator is not supported{place}");
    }
    match message.split_once("found: ") {
        Some((expected, found)) if found.contains(['\'', '"']) => {
            let place = found.rfind(" at Line: ").map_or("", |start| &found[start..]);
            format!("{expected}found: quoted text{place}")
        }
        _ => message.to_string(),
    }
}

pub fn name_of(ident: &Ident) -> Name {
    Name { text: ident.value.clone(), quoted: ident.quote_style.is_some() }
}

pub fn path_of(name: &ast::ObjectName) -> Path {
    name.0.iter().filter_map(|part| part.as_ident().map(name_of)).collect()
}

impl Cursor {
    pub fn new(text: &str, tokens: Vec<TokenWithSpan>, limits: Limits) -> Self {
        let parser = Self::parser(tokens, limits);
        Self { parser, relations: Vec::new(), depth: Depth::new(limits.nesting), limits, text: text.into() }
    }

    fn parser(tokens: Vec<TokenWithSpan>, limits: Limits) -> Parser<'static> {
        // One level of parentheses costs the parser up to three of its own.
        let parser = Parser::new(Grammar::begin(tokens.len())).with_recursion_limit(3 * limits.nesting + 16);
        parser.with_tokens_with_locations(tokens)
    }

    /// Goes on with other tokens, and gives the parser of the earlier ones.
    pub fn restart(&mut self, tokens: Vec<TokenWithSpan>) -> Parser<'static> {
        std::mem::replace(&mut self.parser, Self::parser(tokens, self.limits))
    }

    /// Where the next token begins.
    pub fn place(&self) -> Location {
        self.parser.peek_token_ref().span.start
    }

    /// The statement's text between two places. That of the end of the text is in line 0.
    pub fn typed(&self, start: Location, end: Location) -> String {
        let offset = |Location { line, column }| {
            let Some(lines_before) = line.checked_sub(1) else { return self.text.len() };
            let before: usize = self.text.split_inclusive('\n').take(lines_before as usize).map(str::len).sum();
            before + self.text[before..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
        };
        self.text.get(offset(start)..offset(end)).unwrap_or_default().trim().into()
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.peek_nth_token_ref(ahead).token
    }

    /// Whether these unquoted words, given with spaces between them, stand `ahead` tokens from here.
    pub fn sees_at(&self, ahead: usize, words: &str) -> bool {
        words.split(' ').enumerate().all(|(n, wanted)| {
            matches!(self.peek(ahead + n), Token::Word(w) if w.quote_style.is_none() && w.value.eq_ignore_ascii_case(wanted))
        })
    }

    pub fn sees(&self, words: &str) -> bool {
        self.sees_at(0, words)
    }

    pub fn take(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        seen
    }

    pub fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.take(words))
    }

    pub fn take_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = self.parser.peek_token_ref();
        ParserError::ParserError(format!("Expected: {what}, found: {found}{}", found.span.start)).into()
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.take(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        Ok(self.parser.expect_token(token).map(drop)?)
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(0), Token::EOF | Token::SemiColon)
    }

    pub fn end(&mut self) -> Result<()> {
        if !self.at_end() {
            return Err(self.expected("end of statement"));
        }
        while self.take_token(&Token::SemiColon) {}
        match self.peek(0) {
            Token::EOF => Ok(()),
            _ => Err(Error::syntax("send one statement per call; `lancegate sql -f` runs a script of several")),
        }
    }

    pub fn name(&mut self) -> Result<Name> {
        Ok(name_of(&self.parser.parse_identifier()?))
    }

    pub fn path(&mut self) -> Result<Path> {
        let mut path = vec![self.name()?];
        while self.take_token(&Token::Period) {
            path.push(self.name()?);
        }
        Ok(path)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let value = inner(self)?;
        self.expect_token(&Token::RParen).map(|()| value)
    }

    pub fn expression(&mut self) -> Result<ast::Expr> {
        reshaped(self.parser.parse_expr()?, &mut self.depth)
    }

    pub fn argument(&mut self) -> Result<Argument> {
        Argument::new(self.expression()?)
    }

    /// A tag or branch, which people write without quotes even when it is `v1.2` or `feature/x-1`.
    pub fn ref_name(&mut self) -> Result<Argument> {
        let mut text = String::new();
        let mut end = None;
        loop {
            let next = self.parser.peek_token_ref();
            let fits = matches!(&next.token, Token::Word(word) if word.quote_style.is_none())
                || matches!(next.token, Token::Number(..) | Token::Period | Token::Minus | Token::Div);
            if !fits || end.is_some_and(|end| end != next.span.start) {
                return if text.is_empty() { self.argument() } else { Ok(Argument::Value(text.into())) };
            }
            text.push_str(&next.token.to_string());
            end = Some(next.span.end);
            self.parser.advance_token();
        }
    }

    /// `("key" = value, key => value, value)`.
    pub fn arguments(&mut self) -> Result<ArgumentList> {
        self.parenthesized(|cursor| {
            let mut arguments = Vec::new();
            while cursor.peek(0) != &Token::RParen {
                let key = cursor.key()?;
                let is_vector = key.as_ref().is_some_and(|key| key.to_lowercase().starts_with("query_vector"));
                let is_subquery = cursor.peek(0) == &Token::LParen
                    && ["SELECT", "WITH", "FROM"].iter().any(|word| cursor.sees_at(1, word));
                let value =
                    if is_vector && is_subquery { Argument::Query(cursor.subquery()?) } else { cursor.argument()? };
                arguments.push((key, value));
                if !cursor.take_token(&Token::Comma) {
                    break;
                }
            }
            Ok(arguments)
        })
    }

    fn key(&mut self) -> Result<Option<String>> {
        let mut length = 1;
        while self.peek(length) == &Token::Period {
            length += 2;
        }
        if !matches!(self.peek(length), Token::Eq | Token::RArrow | Token::Assignment) {
            return Ok(None);
        }
        let key = Name::joined(&self.path()?).text;
        self.parser.advance_token();
        Ok(Some(key))
    }

    pub fn properties(&mut self) -> Result<ArgumentList> {
        if self.take_any(&["PROPERTIES", "TBLPROPERTIES"]) { self.arguments() } else { Ok(Vec::new()) }
    }
}
