//! Bounds the depth of a statement, since all that walks a tree does so by recursion.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, Select, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Kind, Result};

const MOST_OPERATORS_IN_A_TERM: usize = 4096;
/// What one level of parentheses or of a subquery may add to a tree.
const LEVELS_PER_NESTING: usize = 8;
const MOST_CONNECTIVES: usize = 20_000;
const MOST_JOINS_AND_SET_OPERATIONS: usize = 1024;

fn refuse(message: String) -> Result<()> {
    Err(Error::new(Kind::LimitExceeded, message))
}

/// Measures a tree while it is visited, and refuses to go deeper than the limit.
pub struct Depth {
    nesting: usize,
    level: usize,
    connectives: usize,
    combinations: usize,
}

impl Depth {
    pub fn new(nesting: usize) -> Self {
        Self { nesting, level: 0, connectives: 0, combinations: 0 }
    }

    pub fn enter(&mut self) -> Result<()> {
        let (most, nesting) = (MOST_OPERATORS_IN_A_TERM + LEVELS_PER_NESTING * self.nesting, self.nesting);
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

    /// A chain of AND or OR is balanced, but planning makes it a chain again.
    pub fn count_connective(&mut self, expr: &Expr) -> Result<()> {
        self.connectives +=
            usize::from(matches!(expr, Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }));
        if self.connectives > MOST_CONNECTIVES {
            return refuse(format!("the statement has over {MOST_CONNECTIVES} AND and OR terms; use an IN list"));
        }
        Ok(())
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

/// The open brackets, and the height of the one that has just closed.
#[derive(Default)]
struct Brackets {
    open: Vec<Bracket>,
    closed: usize,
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
}

/// The parser of types has no limit of its own, so this comes before it. Each level of a type is a pair of brackets.
pub fn check_brackets(tokens: &[TokenWithSpan], nesting: usize) -> Result<()> {
    let (mut brackets, mut previous) = (Brackets::default(), Keyword::NoKeyword);
    for TokenWithSpan { token, .. } in tokens {
        let wrapped = std::mem::take(&mut brackets.closed);
        match token {
            Token::LParen | Token::LBrace => brackets.open.push(Bracket::default()),
            Token::LBracket => brackets.open.push(Bracket { wrapped, ..Bracket::default() }),
            Token::Lt if matches!(previous, Keyword::ARRAY | Keyword::STRUCT) => {
                brackets.open.push(Bracket { is_angle: true, ..Bracket::default() });
            }
            Token::Gt | Token::ShiftRight => {
                for _ in 0..1 + usize::from(*token == Token::ShiftRight) {
                    if brackets.is_in_angle() {
                        brackets.close();
                    }
                }
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                while brackets.is_in_angle() {
                    brackets.close();
                }
                brackets.close();
            }
            _ => {}
        }
        if brackets.open.len() + brackets.closed > nesting {
            return refuse(format!("the statement is nested deeper than limits.nesting ({nesting})"));
        }
        previous = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
    }
    Ok(())
}
