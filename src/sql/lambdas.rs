//! Reads the calls that take a lambda. Anywhere else, `->` is the operator of JSON.

use datafusion::sql::sqlparser::ast::{
    Expr, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::build::call;

pub const LAMBDA_FUNCTIONS: [&str; 11] = [
    "apply",
    "array_apply",
    "array_filter",
    "array_reduce",
    "array_transform",
    "filter",
    "list_apply",
    "list_filter",
    "list_reduce",
    "list_transform",
    "reduce",
];

pub fn sees_call(parser: &Parser) -> bool {
    let Token::Word(word) = &parser.peek_token_ref().token else { return false };
    parser.peek_nth_token_ref(1).token == Token::LParen
        && LAMBDA_FUNCTIONS.iter().any(|name| word.value.eq_ignore_ascii_case(name))
}

/// `x -> body`, `(x, y) -> body` or `lambda x, y: body`.
fn lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    let has_keyword = parser.parse_keyword(Keyword::LAMBDA);
    let is_parenthesized = parser.consume_token(&Token::LParen);
    let Ok(names) = parser.parse_comma_separated(Parser::parse_identifier) else {
        return parser.expected("a lambda, as x -> x + 1", parser.get_current_token().clone());
    };
    if is_parenthesized {
        parser.expect_token(&Token::RParen)?;
    }
    parser.expect_token(if has_keyword { &Token::Colon } else { &Token::Arrow })?;
    let parameters = names.into_iter().map(|name| LambdaFunctionParameter { name, data_type: None });
    let params = OneOrManyWithParens::Many(parameters.collect());
    Ok(Expr::Lambda(LambdaFunction { params, body: parser.parse_expr()?.into(), syntax: LambdaSyntax::Arrow }))
}

/// `name(list, lambda [, first value])`
pub fn read_call(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    parser.expect_token(&Token::LParen)?;
    let mut arguments = vec![parser.parse_expr()?];
    parser.expect_token(&Token::Comma)?;
    arguments.push(lambda(parser)?);
    if parser.consume_token(&Token::Comma) {
        arguments.push(parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Function(call(name, arguments)))
}
