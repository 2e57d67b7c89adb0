//! What Tab offers in the shell: keywords, and the names of the tables and columns that the caller sees.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use arrow::array::AsArray;
use rustyline::completion::Completer;
use tokio::runtime::Handle;

use super::client::Client;
use crate::model::name_as_typed;

const KEYWORDS: &str = "ADD ALTER AND AS ASC ASOF BETWEEN BIGINT BOOLEAN BRANCH BY CASE CAST CATALOG COLUMN COMMENT \
    CONFLICT COPY CREATE CROSS DATABASE DATE DECIMAL DEFAULT DELETE DESC DESCRIBE DISTINCT DOUBLE DROP ELSE END EXCEPT \
    EXISTS EXPLAIN FALSE FILTER FLOAT FROM FULL FUNCTIONS GROUP HAVING ILIKE IN INDEX INNER INSERT INTEGER INTERSECT \
    INTERVAL INTO IS JOIN KEY LATERAL LEFT LIKE LIMIT MATCHED MERGE NOT NOTHING NULL OFFSET ON OPTIMIZE OR ORDER OUTER \
    OVER OVERWRITE PARTITION PIVOT PRIMARY PROPERTIES QUALIFY RENAME REPLACE RESTORE RETURNING RIGHT SELECT SET SHOW \
    SUMMARIZE TABLE TABLES TAG THEN TIMESTAMP TRUE TRUNCATE UNDROP UNION UPDATE USE USING VACUUM VALUES VARCHAR VERSION \
    VIEW VIEWS WHEN WHERE WINDOW WITH";
const BEFORE_A_TABLE: [&str; 9] = ["from", "join", "into", "update", "table", "view", "describe", "summarize", "\\d"];
const NAMES: &str = "SELECT table_name, column_name FROM information_schema.columns \
    WHERE table_catalog = current_database() AND table_schema = current_schema() LIMIT 100000";
const PATIENCE: Duration = Duration::from_secs(3);

/// A column of a table or a view in the session's database.
struct Column {
    table: String,
    name: String,
}

/// It asks the server at the first Tab.
pub struct Completion {
    client: Client,
    runtime: Handle,
    columns: OnceCell<Vec<Column>>,
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl Completion {
    pub fn new(client: Client, runtime: Handle) -> Self {
        Self { client, runtime, columns: OnceCell::new() }
    }

    async fn fetch_columns(&self) -> Option<Vec<Column>> {
        let batches = tokio::time::timeout(PATIENCE, self.client.clone().fetch_all(NAMES)).await.ok()?.ok()?;
        let mut columns = Vec::new();
        for batch in batches {
            let [tables, names] = [0, 1].map(|column| batch.column(column).as_string_opt::<i32>());
            let pairs = tables?.iter().flatten().zip(names?.iter().flatten());
            columns.extend(pairs.map(|(table, name)| Column { table: table.into(), name: name.into() }));
        }
        // A stored name must not be able to move the cursor.
        columns.retain(|column| ![&column.table, &column.name].iter().any(|name| name.contains(char::is_control)));
        Some(columns)
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let before = line[..end].trim_end_matches(is_word_part);
        let typed = &line[before.len()..end];
        let columns = self.columns.get_or_init(|| self.runtime.block_on(self.fetch_columns()).unwrap_or_default());
        let previous = before.split_whitespace().last().unwrap_or_default().to_lowercase();

        let mut names: BTreeSet<String> = BTreeSet::new();
        if !before.ends_with('.') {
            names.extend(columns.iter().map(|column| column.table.clone()));
        }
        let wants_table = BEFORE_A_TABLE.contains(&previous.as_str());
        if !wants_table {
            let is_named = |column: &&Column| line.split(|c| !is_word_part(c)).any(|word| word == column.table);
            let names_any = columns.iter().any(|column| is_named(&column));
            let offered = columns.iter().filter(|column| !names_any || is_named(column));
            names.extend(offered.map(|column| column.name.clone()));
        }
        let fits = |word: &str| word.to_lowercase().starts_with(&typed.to_lowercase());
        let mut offers: Vec<_> = names.iter().filter(|name| fits(name)).map(|name| name_as_typed(name)).collect();
        if !wants_table && !before.ends_with('.') && !typed.is_empty() {
            let is_lower = typed.chars().all(|character| !character.is_uppercase());
            let cased = |word: &str| if is_lower { word.to_lowercase() } else { word.into() };
            offers.extend(KEYWORDS.split(' ').filter(|word| fits(word)).map(cased));
        }
        offers.sort();
        offers.dedup();
        Ok((before.len(), offers))
    }
}

impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Completion {}

impl rustyline::validate::Validator for Completion {}

impl rustyline::Helper for Completion {}
