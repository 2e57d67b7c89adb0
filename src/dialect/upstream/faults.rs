//! Each test shows that plain DataFusion still has the fault that the file of the same name repairs. After an upgrade,
//! a test that fails names a repair that may go. `flight-tests/suites/dialect` has our own answers to the same queries.

use arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

const TABLE: &str = "CREATE TABLE t (id BIGINT, x BIGINT) AS VALUES (1, 7), (2, NULL), (3, NULL), (4, 7)";

/// The first column, with a space between its values.
async fn answer(query: &str) -> Result<String> {
    let plain = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    plain.sql(TABLE).await?.collect().await?;
    let mut values = Vec::new();
    for batch in plain.sql(query).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let column = batch.column(0);
            values.push(if column.is_null(row) { "NULL".into() } else { array_value_to_string(column, row)? });
        }
    }
    Ok(values.join(" "))
}

async fn assert_wrong(query: &str, right: &str) {
    assert_ne!(answer(query).await.expect("DataFusion answers the query"), right, "DataFusion is right now: {query}");
}

#[tokio::test]
async fn aggregates() {
    assert_wrong("SELECT regr_count(DISTINCT x, x), count(*) FROM t", "1").await;
}

#[tokio::test]
async fn dependencies() {
    let query = "SELECT DISTINCT g.x FROM (SELECT x FROM t WHERE x > 0 GROUP BY x) g LEFT JOIN t ON t.x = g.x";
    assert_wrong(query, "7").await;
}

#[tokio::test]
async fn expressions() {
    assert_wrong("SELECT z ~ '\\\\' FROM (VALUES ('\\d')) v(z)", "true").await;
}

#[tokio::test]
async fn frames() {
    assert_wrong("SELECT min(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id", "7 7 NULL 7").await;
}

#[tokio::test]
async fn join_keys() {
    let query = "SELECT count(*) FROM t a JOIN t b ON a.x IS NOT DISTINCT FROM b.x JOIN t c ON c.id = b.id";
    assert_wrong(query, "8").await;
}

#[tokio::test]
async fn logic() {
    let query = "SELECT x IN (1, 2, 3, 4) AND x IN (5, 6, 8, 9) FROM t ORDER BY id";
    assert_wrong(query, "false NULL NULL false").await;
}

#[tokio::test]
async fn patterns() {
    assert_wrong("SELECT 'abc' SIMILAR TO 'a%'", "true").await;
}

#[tokio::test]
async fn rewrites() {
    assert_wrong("SELECT 'late' AS k, count(*) FROM t WHERE x < 0 GROUP BY k", "").await;
}

#[tokio::test]
async fn shifts() {
    let rows = "(VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, NULL), (6, NULL), (7, NULL), (8, 8), (9, 9)) v(id, x)";
    let query = format!("SELECT lead(x, 2) IGNORE NULLS OVER (ORDER BY id) FROM {rows} ORDER BY id");
    assert_wrong(&query, "3 4 8 9 9 9 9 NULL NULL").await;
}
