//! Lets the placeholders in a quoted `filter => '…'` take the statement's parameters, by taking off its quotes.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};

pub fn is_word(token: &TokenWithSpan, name: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name))
}

/// The text of a whole argument `filter => '…'` whose literal is at `place`, if it may hold a placeholder.
fn quoted_filter(tokens: &[TokenWithSpan], place: usize) -> Option<&str> {
    let [key, arrow, value, next] = tokens.get(place.checked_sub(2)?..place + 2)? else { return None };
    let Token::SingleQuotedString(text) = &value.token else { return None };
    let is_whole = arrow.token == Token::RArrow && matches!(next.token, Token::Comma | Token::RParen);
    (is_word(key, "filter") && is_whole && text.contains(['?', '$'])).then_some(text)
}

/// A filter must not reach beyond the parentheses that replace its quotes.
fn is_balanced(tokens: &[TokenWithSpan]) -> bool {
    let depth = tokens.iter().try_fold(0_usize, |depth, token| match token.token {
        Token::LParen => Some(depth + 1),
        Token::RParen => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

pub fn with_open_filters(
    tokens: Vec<TokenWithSpan>,
    mut tokenize: impl FnMut(&str) -> Result<Vec<TokenWithSpan>>,
) -> Result<Vec<TokenWithSpan>> {
    let has_filter = (0..tokens.len()).any(|place| quoted_filter(&tokens, place).is_some());
    if !has_filter || tokens.iter().any(|token| is_word(token, "filter_parameters")) {
        return Ok(tokens);
    }
    let mut opened = Vec::with_capacity(tokens.len());
    for (place, token) in tokens.iter().enumerate() {
        let inner =
            quoted_filter(&tokens, place).map(&mut tokenize).transpose().map_err(|error| error.context("filter"))?;
        match inner.filter(|inner| inner.iter().any(|part| matches!(part.token, Token::Placeholder(_)))) {
            Some(inner) if is_balanced(&inner) => {
                let parts =
                    [Token::LParen].into_iter().chain(inner.into_iter().map(|part| part.token)).chain([Token::RParen]);
                opened.extend(parts.map(|part| TokenWithSpan::new(part, token.span)));
            }
            Some(_) => return Err(Error::syntax("the parentheses of 'filter' do not match")),
            None => opened.push(token.clone()),
        }
    }
    Ok(opened)
}
