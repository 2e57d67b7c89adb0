//! Reads table references with our own syntax, and lifts them out before the SQL parser sees the tokens.

use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Argument;
use super::connectives::reshaped;
use super::cursor::Cursor;
use super::relation::{MARKER_QUOTE, Relation, TableFunction, TableRef, register};
use super::respelling::respelled;
use crate::error::{Error, Result};

const VERSION_CLAUSES: [&str; 3] = ["FOR VERSION AS OF", "VERSION AS OF", "FOR SYSTEM_VERSION AS OF"];
const TIME_CLAUSES: [&str; 4] = ["FOR TIME AS OF", "TIMESTAMP AS OF", "FOR SYSTEM_TIME AS OF", "FOR TIMESTAMP AS OF"];

impl Cursor {
    pub fn query(&mut self) -> Result<Box<Query>> {
        self.lift_relations()?;
        reshaped(self.parser.parse_query()?, &mut self.depth)
    }

    /// A query in parentheses, which is read by itself. Its relations join the statement's.
    pub fn subquery(&mut self) -> Result<Box<Query>> {
        let mut tokens = Vec::new();
        let mut depth = 0;
        self.expect_token(&Token::LParen)?;
        while self.peek(0) != &Token::EOF && (depth > 0 || self.peek(0) != &Token::RParen) {
            depth += i32::from(self.peek(0) == &Token::LParen) - i32::from(self.peek(0) == &Token::RParen);
            tokens.push(self.parser.next_token());
        }
        self.expect_token(&Token::RParen)?;
        let outer = self.restart(tokens);
        let query = self.query()?;
        if self.peek(0) != &Token::EOF {
            return Err(self.expected(")"));
        }
        self.parser = outer;
        Ok(query)
    }

    /// A name with its `@` suffixes, which is all that the target of a change may have.
    pub fn target(&mut self) -> Result<TableRef> {
        let mut table = TableRef { path: self.path()?, ..TableRef::default() };
        while self.take_token(&Token::AtSign) {
            let repeated = if self.take("incr") {
                table.window.replace(self.arguments()?).is_some()
            } else if self.take("branch") {
                table.branch.replace(self.only_ref_name("branch")?).is_some()
            } else if self.take("tag") {
                table.tag.replace(self.only_ref_name("tag")?).is_some()
            } else {
                return Err(self.expected("tag(...), branch(...) or incr(...) after @"));
            };
            if repeated {
                return Err(Error::invalid("a table takes each of @tag, @branch and @incr only once"));
            }
        }
        Ok(table)
    }

    fn only_ref_name(&mut self, what: &str) -> Result<Argument> {
        let refuse = || Error::invalid(format!("@{what} takes exactly one name, as in @{what}(x)"));
        self.expect_token(&Token::LParen)?;
        if self.peek(0) == &Token::RParen {
            return Err(refuse());
        }
        if self.peek(1) == &Token::Eq && self.name()?.text.eq_ignore_ascii_case("name") {
            self.parser.advance_token();
        }
        let name = self.ref_name().map_err(|_| refuse())?;
        if self.take_token(&Token::RParen) { Ok(name) } else { Err(refuse()) }
    }

    pub fn table_ref(&mut self) -> Result<TableRef> {
        let mut table = self.target()?;
        while self.as_of(&mut table)? {}
        Ok(table)
    }

    /// Reads one version or time clause, if there is one.
    pub fn as_of(&mut self, table: &mut TableRef) -> Result<bool> {
        let slot = if self.take_any(&VERSION_CLAUSES) {
            &mut table.version
        } else if self.take_any(&TIME_CLAUSES) {
            &mut table.time
        } else {
            return Ok(false);
        };
        match slot.replace(self.argument()?) {
            None => Ok(true),
            Some(_) => Err(Error::invalid("a table takes only one AS OF clause")),
        }
    }

    fn sees_selector(&self) -> bool {
        let mut length = 1;
        while self.peek(length) == &Token::Period && length < 64 {
            length += 2;
        }
        matches!(self.peek(0), Token::Word(_))
            && (self.peek(length) == &Token::AtSign
                || VERSION_CLAUSES.iter().chain(&TIME_CLAUSES).any(|clause| self.sees_at(length, clause)))
    }

    fn lifted(&mut self) -> Result<Option<Relation>> {
        if self.sees_selector() {
            return Ok(Some(Relation::Table(self.table_ref()?)));
        }
        let called = |function: &TableFunction| self.peek(1) == &Token::LParen && self.sees(function.name());
        let Some(function) = TableFunction::all().find(called) else { return Ok(None) };
        self.parser.advance_token();
        Ok(Some(Relation::Function(function, self.arguments()?)))
    }

    /// Replaces, in the remaining tokens, each table with a selector and each of our table functions by a marker.
    pub fn lift_relations(&mut self) -> Result<()> {
        use Keyword as K;
        let mut tokens: Vec<TokenWithSpan> = Vec::new();
        while self.peek(0) != &Token::EOF {
            let table_may_follow = tokens.last().is_some_and(|last| match &last.token {
                Token::Word(word) => matches!(
                    word.keyword,
                    K::FROM | K::JOIN | K::USING | K::LATERAL | K::INTO | K::UPDATE | K::MERGE | K::DELETE
                ),
                token => matches!(token, Token::Comma | Token::LParen),
            });
            let span = self.parser.peek_token_ref().span;
            match if table_may_follow && !self.sees("SELECT") { self.lifted()? } else { None } {
                Some(relation) => {
                    crate::resources::check()?;
                    let index = register(&mut self.relations, relation);
                    tokens.push(TokenWithSpan::new(Token::make_word(&index.to_string(), Some(MARKER_QUOTE)), span));
                }
                None if VERSION_CLAUSES.iter().chain(&TIME_CLAUSES).any(|c| c.starts_with("FOR") && self.sees(c)) => {
                    return Err(Error::syntax("an AS OF clause must follow a table's name directly, before any alias"));
                }
                None => tokens.push(self.parser.next_token()),
            }
        }
        self.restart(respelled(tokens)?);
        Ok(())
    }
}
