//! Bounds the depth of a statement, since all that walks a tree does so by recursion.

use datafusion::sql::sqlparser::ast::{Query, Select, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::error::{Error, Kind, Result};

const MOST_OPERATORS_IN_A_TERM: usize = 4096;
/// What one level of parentheses or of a subquery may add to a tree.
const LEVELS_PER_NESTING: usize = 8;
/// A chain of AND or OR is balanced, but planning makes it a chain again.
const MOST_CONNECTIVES: usize = 20_000;
const MOST_JOINS_AND_SET_OPERATIONS: usize = 1024;

fn refuse(message: String) -> Result<()> {
    Err(Error::new(Kind::LimitExceeded, message))
}

/// Measures a tree while it is visited, and refuses to go deeper than the limit.
pub struct Depth {
    nesting: usize,
    level: usize,
    combinations: usize,
}

impl Depth {
    pub fn new(nesting: usize) -> Self {
        Self { nesting, level: 0, combinations: 0 }
    }

    pub fn enter(&mut self) -> Result<()> {
        let most = MOST_OPERATORS_IN_A_TERM + LEVELS_PER_NESTING * self.nesting;
        let nesting = self.nesting;
        self.level += 1;
        if self.level > most {
            return refuse(format!(
                "an expression is over {most} operators deep, the most that limits.nesting ({nesting}) allows; split it"
            ));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.level -= 1;
    }

    pub fn count_set_operations(&mut self, query: &Query) -> Result<()> {
        let mut open = vec![query.body.as_ref()];
        while let Some(body) = open.pop() {
            if let SetExpr::SetOperation { left, right, .. } = body {
                self.combine(1)?;
                open.extend([left.as_ref(), right.as_ref()]);
            }
        }
        Ok(())
    }

    pub fn count_joins(&mut self, select: &Select) -> Result<()> {
        self.combine(select.from.iter().map(|table| table.joins.len()).sum())
    }

    fn combine(&mut self, count: usize) -> Result<()> {
        self.combinations += count;
        if self.combinations > MOST_JOINS_AND_SET_OPERATIONS {
            return refuse(format!("the statement has over {MOST_JOINS_AND_SET_OPERATIONS} joins and set operations"));
        }
        Ok(())
    }
}

/// An open bracket.
#[derive(Default)]
struct Bracket {
    is_angle: bool,
    /// The height of what a `[` follows, since `INT[][]` wraps its type once more.
    wrapped: usize,
    /// The greatest height within it so far.
    inner: usize,
}

/// Bounds the brackets of a text while it is read. That must come before parsing, since the parser of types has no
/// limit of its own. Each level of a type is a pair of brackets.
#[derive(Default)]
pub struct Brackets {
    open: Vec<Bracket>,
    /// The height of the one that has just closed.
    closed: usize,
    /// Whether the last token was `ARRAY` or `STRUCT`.
    follows_type: bool,
    connectives: usize,
}

impl Brackets {
    fn close(&mut self) {
        self.closed = self.open.pop().map_or(0, |bracket| bracket.inner.max(bracket.wrapped) + 1);
        if let Some(outer) = self.open.last_mut() {
            outer.inner = outer.inner.max(self.closed);
        }
    }

    fn is_in_angle(&self) -> bool {
        self.open.last().is_some_and(|bracket| bracket.is_angle)
    }

    /// Takes the next token that is no space.
    pub fn check(&mut self, token: &Token, nesting: usize) -> Result<()> {
        let wrapped = std::mem::take(&mut self.closed);
        match token {
            Token::LParen | Token::LBrace => self.open.push(Bracket::default()),
            Token::LBracket => self.open.push(Bracket { wrapped, ..Bracket::default() }),
            Token::Lt if self.follows_type => self.open.push(Bracket { is_angle: true, ..Bracket::default() }),
            Token::Gt | Token::ShiftRight => {
                for _ in 0..1 + usize::from(*token == Token::ShiftRight) {
                    if self.is_in_angle() {
                        self.close();
                    }
                }
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                while self.is_in_angle() {
                    self.close();
                }
                self.close();
            }
            _ => {}
        }
        if self.open.len() + self.closed > nesting {
            return refuse(format!("the statement is nested deeper than limits.nesting ({nesting})"));
        }
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        self.follows_type = matches!(keyword, Keyword::ARRAY | Keyword::STRUCT);
        // Counting these here spares reading the rest of a long text.
        self.connectives += usize::from(matches!(keyword, Keyword::AND | Keyword::OR));
        if self.connectives > MOST_CONNECTIVES {
            return refuse(format!("the statement has over {MOST_CONNECTIVES} AND and OR terms; use an IN list"));
        }
        Ok(())
    }
}
