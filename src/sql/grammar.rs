//! sqlparser's generic grammar, with a bound on its steps. It backtracks, for some texts without end.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::lambdas;

/// The names of two comparisons as operators, which are planned like the others.
pub const DISTINCT_FROM: &str = "IS DISTINCT FROM";
pub const NOT_DISTINCT_FROM: &str = "IS NOT DISTINCT FROM";
/// pgvector's operators, as the tokens spell them.
pub const EUCLIDEAN_DISTANCE: &str = "<->";
pub const NEGATIVE_PRODUCT: &str = "<#>";
pub const OWN_OPERATORS: [&str; 4] = [DISTINCT_FROM, NOT_DISTINCT_FROM, EUCLIDEAN_DISTANCE, NEGATIVE_PRODUCT];

/// In sqlparser's order of operators: above IS, LIKE and the comparisons, and below arithmetic and `||`.
pub const ABOVE_COMPARISONS: u8 = 20;

const STEPS_PER_TOKEN: usize = 8;
const SPARE_STEPS: usize = 50_000;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// The dialect that sqlparser is given.
#[derive(Debug)]
pub struct Grammar;

impl Grammar {
    /// For a text of this many tokens, which this thread is about to parse.
    pub fn begin(tokens: usize) -> &'static Self {
        STEPS_LEFT.set(SPARE_STEPS + STEPS_PER_TOKEN * tokens);
        &Self
    }
}

macro_rules! as_generic {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool { GenericDialect.$feature() }
    )*};
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        GenericDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        GenericDialect.is_identifier_part(c)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let left = STEPS_LEFT.get().saturating_sub(1);
        let must_stop = left == 0 || (left.is_multiple_of(1024) && crate::resources::check().is_err());
        STEPS_LEFT.set(if must_stop { 0 } else { left });
        if must_stop {
            // This is the one error after which the parser tries no other reading.
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // By itself the parser would hide any error in a CASE, by taking that word for a column.
        let is_at = |place, keyword| matches!(&parser.peek_nth_token_ref(place).token, Token::Word(word) if word.keyword == keyword);
        if is_at(0, Keyword::CASE) && (is_at(1, Keyword::WHEN) || is_at(2, Keyword::WHEN)) {
            parser.advance_token();
            return Some(parser.parse_case_expr());
        }
        // And so it would hide that a chain of NOTs is too deep.
        if is_at(0, Keyword::NOT) && is_at(1, Keyword::NOT) {
            parser.advance_token();
            return Some(parser.parse_not());
        }
        lambdas::sees_call(parser).then(|| lambdas::read_call(parser))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match parser.peek_token_ref().token {
            // As in PostgreSQL, a distance binds more tightly than a comparison.
            Token::CustomBinaryOperator(_) => self.prec_value(Precedence::Pipe),
            // A step into JSON binds as a field does, but a cast of its key comes first.
            Token::Arrow | Token::LongArrow | Token::HashArrow | Token::HashLongArrow => {
                self.prec_value(Precedence::DoubleColon) - 1
            }
            // It parts the bounds of a slice, and is no operator.
            Token::Colon => self.prec_unknown(),
            _ => return None,
        }))
    }

    /// By itself the parser lets IS DISTINCT FROM swallow each AND and OR after it.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let name = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            DISTINCT_FROM
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            NOT_DISTINCT_FROM
        } else {
            return None;
        };
        let compared = parser.parse_subexpr(self.prec_value(Precedence::And)).map(|right| Expr::BinaryOp {
            left: left.clone().into(),
            op: BinaryOperator::Custom(name.into()),
            right: right.into(),
        });
        Some(compared)
    }

    // All that the generic grammar turns on.
    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by supports_array_join_syntax
        supports_group_by_expr supports_group_by_with_modifier supports_left_associative_joins_without_parens
        supports_connect_by supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom allow_extract_single_quotes
        supports_extract_comma_syntax supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause supports_explain_with_utility_options
        supports_limit_comma supports_update_order_by supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant supports_array_typedef_with_brackets
        supports_match_against supports_set_names supports_comma_separated_set_assignments
        supports_filter_during_aggregation supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table supports_install
        supports_detach supports_prewhere supports_with_fill supports_limit_by supports_interpolate supports_settings
        supports_select_format supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}
