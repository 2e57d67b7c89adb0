//! Making, describing, renaming and dropping tables.

use lance::arrow::json::JsonSchema;
use lance_namespace::schema::arrow_schema_to_json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::request::{Asked, At, OnBranch, Reply, choice, database_path};
use crate::engine::{Errand, Ingest, IngestMode, Outline};
use crate::error::{Error, Kind, Result};
use crate::model::{IfExists, Name};
use crate::read::{indexes_of, stored_bytes};
use crate::sql::{Alteration, Statement};

/// As the `lancedb` package counts.
const SMALL_FRAGMENT_ROWS: usize = 100_000;

pub async fn create(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let modes = [("create", IfExists::Fail), ("exist_ok", IfExists::Skip), ("overwrite", IfExists::Replace)];
    let mode = choice("mode", asked.option("mode"), &modes)?;
    if asked.option("branch").is_some() {
        return Err(Error::invalid(
            "a table is created with no branch; to replace a branch's rows, insert with mode=overwrite",
        ));
    }
    let [catalog, database, table] =
        asked.table_path(errand).await?.try_into().map_err(|_| Error::internal("a short path"))?;
    let request = Ingest {
        catalog: Some(catalog),
        database: Some(database),
        table,
        create_if_missing: true,
        if_exists: if mode == IfExists::Replace { IngestMode::Replace } else { IngestMode::Fail },
        options: Vec::new(),
    };
    match errand.ingest(request, asked.rows(errand).await?).await {
        // A `lancedb` client takes the refusal as its cue to open the table, and to compare the columns.
        Err(error) if error.kind() == Kind::AlreadyExists && mode == IfExists::Skip && !asked.is_from_lancedb() => {
            Ok(Reply::done())
        }
        made => made.map(|()| Reply::Json(json!({ "version": errand.activity.changed().version }))),
    }
}

fn schema_json(asked: &Asked, outline: &Outline) -> Result<Value> {
    let unspellable =
        |error: lance::Error| Error::unsupported("this API cannot spell a column's type; use SQL").caused_by(error);
    if asked.is_from_lancedb() {
        return Ok(json!(JsonSchema::try_from(outline.columns.as_ref()).map_err(unspellable)?));
    }
    // An engine that reads the files needs only the location.
    Ok(json!(arrow_schema_to_json(&outline.columns).ok()))
}

/// It gives out no storage keys, and the location only to a caller who may read all that lies there.
pub async fn describe(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let outline = errand.outline(&asked.table(errand, asked.json::<At>(errand).await?).await?).await?;
    let mut namespace = asked.levels()?;
    let table = namespace.pop();
    let mut reply = json!({ "table": table, "namespace": namespace, "version": outline.version, "schema": schema_json(asked, &outline)? });
    // Whoever opened a managed table's files would not see which of its versions count.
    if let Some(table) = outline.whole.as_ref().map(|whole| whole.table()).filter(|table| table.managed.is_none()) {
        reply["location"] = json!(table.place.location.uri());
        reply["table_uri"] = reply["location"].clone();
    }
    Ok(Reply::Json(reply))
}

pub async fn exists(errand: &Errand, asked: &Asked) -> Result<Reply> {
    errand.outline(&asked.table(errand, asked.json::<At>(errand).await?).await?).await.map(|_| Reply::done())
}

pub async fn remove(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let tables = vec![asked.table(errand, asked.json::<OnBranch>(errand).await?).await?];
    errand.carry_out(Statement::DropTable { tables, if_exists: false, purge: false }).await.map(|()| Reply::done())
}

#[derive(Deserialize)]
struct Rename {
    new_table_name: String,
    #[serde(alias = "new_namespace_id")]
    new_namespace: Option<Vec<String>>,
}

pub async fn rename(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let Rename { new_table_name, new_namespace } = asked.json(errand).await?;
    // To a `lancedb` client no namespace is the root, and to the others it is the table's own.
    let mut path = match new_namespace.or(asked.is_from_lancedb().then(Vec::new)) {
        Some(levels) => database_path(errand, &levels).await?,
        None => Vec::new(),
    };
    path.push(Name::exact(new_table_name));
    let statement = Statement::Alter(asked.table(errand, At::default()).await?, Alteration::Rename(path));
    errand.carry_out(statement).await.map(|()| Reply::done())
}

pub async fn stats(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let snapshot = errand.whole(&asked.table(errand, asked.json::<At>(errand).await?).await?).await?;
    let indexes = errand.activity.run(indexes_of(&snapshot)).await?;
    let fragments = snapshot.dataset().fragments();
    let data_bytes: u64 = fragments.iter().map(stored_bytes).sum();
    let mut lengths: Vec<_> = fragments.iter().map(|fragment| fragment.physical_rows.unwrap_or(0)).collect();
    lengths.sort_unstable();
    let stored_rows: usize = lengths.iter().sum();
    let at = |percent: usize| lengths.get(lengths.len() * percent / 100).or(lengths.last()).copied().unwrap_or(0);
    let mean = stored_rows / lengths.len().max(1);
    Ok(Reply::Json(json!({
        "total_bytes": data_bytes + indexes.iter().map(|index| index.stored_bytes()).sum::<u64>(),
        "num_rows": snapshot.live_rows(),
        "num_deleted_rows": stored_rows.saturating_sub(snapshot.live_rows()),
        "num_indices": indexes.len(),
        "fragment_stats": {
            "num_fragments": lengths.len(),
            "num_small_fragments": lengths.partition_point(|length| *length < SMALL_FRAGMENT_ROWS),
            "lengths": { "min": at(0), "max": at(100), "mean": mean, "p25": at(25), "p50": at(50), "p75": at(75), "p99": at(99) },
        },
    })))
}
