//! The functions of DataFusion's that we offer, each with its aliases. `flight-tests/suites/functions` has cases for all of
//! them, and fails for a name that has none.

pub const SCALARS: &str = "
    coalesce nullif greatest least nvl2 named_struct struct get_field version
    arrow_cast arrow_try_cast cast_to_type try_cast_to_type arrow_typeof arrow_field with_metadata arrow_metadata
    union_extract union_tag

    abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot degrees exp factorial floor gcd isnan iszero lcm
    ln log log10 log2 nanvl pi power radians random round signum sin sinh sqrt tan tanh trunc

    ascii bit_length btrim character_length chr concat concat_ws contains ends_with find_in_set initcap left
    levenshtein lower lpad ltrim octet_length overlay repeat replace reverse right rpad rtrim split_part starts_with
    strpos substr substr_index to_hex translate upper uuid
    regexp_count regexp_instr regexp_like regexp_match regexp_replace
    decode digest encode md5 sha224 sha256 sha384 sha512

    current_date current_time date_bin date_part date_trunc from_unixtime make_date make_time now to_char to_date
    to_local_time to_time to_timestamp to_timestamp_micros to_timestamp_millis to_timestamp_nanos to_timestamp_seconds
    to_unixtime

    array_any_value array_append array_compact array_concat array_dims array_distance array_distinct array_element
    array_except array_has array_has_all array_has_any array_intersect array_length array_max array_min array_ndims
    array_normalize array_pop_back array_pop_front array_position array_positions array_prepend array_remove
    array_remove_all array_remove_n array_repeat array_replace array_replace_all array_replace_n array_resize
    array_reverse array_slice array_sort array_to_string array_union arrays_zip cardinality cosine_distance empty
    flatten generate_series inner_product make_array range string_to_array
    map map_entries map_extract map_keys map_values";

pub const AGGREGATES: &str = "
    array_agg avg bit_and bit_or bit_xor bool_and bool_or count first_value grouping last_value max median min
    nth_value percentile_cont string_agg sum
    approx_distinct approx_median approx_percentile_cont approx_percentile_cont_with_weight
    corr covar_pop covar_samp stddev stddev_pop var var_pop
    regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy";

pub const WINDOWS: &str =
    "cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number";

pub const TABLES: &str = "generate_series range";

/// These are written like calls, and planned as something else.
pub const SYNTAX: [&str; 2] = ["unnest", "make_map"];

/// Lowering gives these their meaning.
pub const LIST_AGGREGATES: [&str; 5] = ["aggregate", "array_aggr", "array_aggregate", "list_aggr", "list_aggregate"];
pub const SESSION_NAMES: [&str; 5] =
    ["current_user", "session_user", "current_catalog", "current_database", "current_schema"];
pub const STRUCT_PACK: &str = "struct_pack";

/// The starts of the names of functions that fail for some ordinary values, and so wait for the tests that guard them.
pub const FALLIBLE: &str = "
    checked_ json_ to_date to_time to_unixtime make_date make_time arrow_cast cast_to_type chr decode factorial power
    array_distance array_resize cosine_distance inner_product split_part";
