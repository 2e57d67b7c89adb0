//! What the server says of itself and its types. JDBC 18 throws on a key that is missing or of another Arrow type.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{Nullable, Searchable, SqlInfo as Key, SqlSupportsConvert as Convertible, XdbcDataType};

use crate::engine::Engine;
use crate::error::{Error, Result};

const KEYWORDS: [&str; 14] = [
    "BRANCH",
    "CATALOGS",
    "DATABASES",
    "EXPLAIN",
    "ILIKE",
    "LIMIT",
    "OPTIMIZE",
    "OVERWRITE",
    "PROPERTIES",
    "QUALIFY",
    "RESTORE",
    "SHOW",
    "TAG",
    "VACUUM",
];

const TRUE_KEYS: [Key; 14] = [
    Key::FlightSqlServerSql,
    Key::FlightSqlServerCancel,
    Key::FlightSqlServerBulkIngestion,
    Key::SqlDdlCatalog,
    Key::SqlDdlSchema,
    Key::SqlDdlTable,
    Key::SqlAllTablesAreSelectable,
    Key::SqlSupportsColumnAliasing,
    Key::SqlNullPlusNullIsNull,
    Key::SqlSupportsTableCorrelationNames,
    Key::SqlSupportsExpressionsInOrderBy,
    Key::SqlSupportsOrderByUnrelated,
    Key::SqlSupportsLikeEscapeClause,
    Key::SqlSupportsNonNullableColumns,
];

const FALSE_KEYS: [Key; 15] = [
    Key::FlightSqlServerReadOnly,
    Key::FlightSqlServerSubstrait,
    Key::FlightSqlServerIngestTransactionsSupported,
    Key::SqlSupportsDifferentTableCorrelationNames,
    Key::SqlSupportsIntegrityEnhancementFacility,
    Key::SqlSelectForUpdateSupported,
    Key::SqlStoredProceduresSupported,
    Key::SqlMaxRowSizeIncludesBlobs,
    Key::SqlTransactionsSupported,
    Key::SqlDataDefinitionCausesTransactionCommit,
    Key::SqlDataDefinitionsInTransactionsIgnored,
    Key::SqlSavepointsSupported,
    Key::SqlNamedParametersSupported,
    Key::SqlLocatorsUpdateCopy,
    Key::SqlStoredFunctionsUsingCallSyntaxSupported,
];

/// Enumerations, and masks with one bit for each value of an enumeration.
const NUMBERS: [(Key, i32); 19] = [
    (Key::FlightSqlServerTransaction, 0),
    (Key::FlightSqlServerStatementTimeout, 0),
    (Key::FlightSqlServerTransactionTimeout, 0),
    // Case-insensitive, and exact when quoted, for which the enumeration has only "unknown".
    (Key::SqlIdentifierCase, 1),
    (Key::SqlQuotedIdentifierCase, 0),
    // NULL sorts high.
    (Key::SqlNullOrdering, 0),
    (Key::SqlSupportedGroupBy, 0b11),
    (Key::SqlSupportedGrammar, 0b11),
    (Key::SqlAnsi92SupportedLevel, 0b1),
    (Key::SqlOuterJoinsSupportLevel, 0b110),
    (Key::SqlSchemasSupportedActions, 0b10),
    (Key::SqlCatalogsSupportedActions, 0b10),
    (Key::SqlSupportedPositionedCommands, 0),
    (Key::SqlSupportedSubqueries, 0b1111),
    (Key::SqlSupportedUnions, 0b11),
    (Key::SqlSupportedTransactionsIsolationLevels, 0b1),
    (Key::SqlSupportedResultSetTypes, 0b10),
    (Key::SqlSupportedConcurrenciesForResultSetUnspecified, 0),
    (Key::SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10),
];

fn build(engine: &Engine) -> Result<SqlInfoData> {
    let mut info = SqlInfoDataBuilder::new();
    for (key, text) in [
        (Key::FlightSqlServerName, "lancegate"),
        (Key::FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (Key::FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (Key::SqlIdentifierQuoteChar, "\""),
        (Key::SqlSearchStringEscape, "\\"),
        (Key::SqlExtraNameCharacters, "$"),
        (Key::SqlSchemaTerm, "database"),
        (Key::SqlProcedureTerm, "procedure"),
        (Key::SqlCatalogTerm, "catalog"),
    ] {
        info.append(key, text);
    }
    let also_true = [Key::SqlCatalogAtStart, Key::SqlCorrelatedSubqueriesSupported, Key::SqlBatchUpdatesSupported];
    TRUE_KEYS.into_iter().chain(also_true).for_each(|key| info.append(key, true));
    FALSE_KEYS.into_iter().for_each(|key| info.append(key, false));
    let scrolling = [
        Key::SqlSupportedConcurrenciesForResultSetScrollSensitive,
        Key::SqlSupportedConcurrenciesForResultSetScrollInsensitive,
    ];
    NUMBERS.into_iter().chain(scrolling.map(|key| (key, 0))).for_each(|(key, number)| info.append(key, number));
    // The maximums. 0 is "no fixed limit".
    let maximums = Key::SqlMaxBinaryLiteralLength as u32..=Key::SqlMaxUsernameLength as u32;
    maximums.filter(|key| *key != Key::SqlMaxRowSizeIncludesBlobs as u32).for_each(|key| info.append(key, 0_i64));
    info.append(Key::SqlDefaultTransactionIsolation, 0_i64);
    info.append(Key::SqlKeywords, &KEYWORDS[..]);
    for (key, section) in [
        (Key::SqlNumericFunctions, "Math"),
        (Key::SqlStringFunctions, "String"),
        (Key::SqlSystemFunctions, "Other"),
        (Key::SqlDatetimeFunctions, "Time"),
    ] {
        let functions =
            engine.functions().sections().filter(|(_, label)| label.is_some_and(|label| label.starts_with(section)));
        let mut names: Vec<_> = functions.map(|(name, _)| name.to_uppercase()).collect();
        names.sort();
        info.append(key, names);
    }
    let casts = [
        Convertible::SqlConvertBigint,
        Convertible::SqlConvertInteger,
        Convertible::SqlConvertDecimal,
        Convertible::SqlConvertFloat,
        Convertible::SqlConvertVarchar,
    ];
    info.append(
        Key::SqlSupportsConvert,
        casts.map(|from| (from as i32, casts.map(|to| to as i32).to_vec())).into_iter().collect::<BTreeMap<_, _>>(),
    );
    info.build().map_err(Error::internal)
}

pub fn server(engine: &Engine) -> Result<&'static SqlInfoData> {
    static INFO: OnceLock<Result<SqlInfoData>> = OnceLock::new();
    INFO.get_or_init(|| build(engine)).as_ref().map_err(Error::clone)
}

pub fn types() -> Result<XdbcTypeInfoData> {
    use XdbcDataType as T;
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, size, prefix) in [
        ("BOOLEAN", T::XdbcBit, Some(1), None),
        ("TINYINT", T::XdbcTinyint, Some(3), None),
        ("SMALLINT", T::XdbcSmallint, Some(5), None),
        ("INTEGER", T::XdbcInteger, Some(10), None),
        ("BIGINT", T::XdbcBigint, Some(19), None),
        ("FLOAT", T::XdbcReal, Some(7), None),
        ("DOUBLE", T::XdbcDouble, Some(15), None),
        ("DECIMAL", T::XdbcDecimal, Some(76), None),
        ("VARCHAR", T::XdbcVarchar, None, Some("'")),
        ("VARBINARY", T::XdbcVarbinary, None, Some("X'")),
        ("DATE", T::XdbcDate, Some(10), Some("DATE '")),
        ("TIME", T::XdbcTime, Some(18), Some("TIME '")),
        ("TIMESTAMP", T::XdbcTimestamp, Some(29), Some("TIMESTAMP '")),
    ] {
        types.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            sql_data_type: data_type,
            column_size: size,
            literal_prefix: prefix.map(String::from),
            literal_suffix: prefix.map(|_| "'".into()),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == T::XdbcVarchar,
            searchable: Searchable::Full,
            ..XdbcTypeInfo::default()
        });
    }
    types.build().map_err(Error::internal)
}
