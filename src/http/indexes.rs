//! Building, listing and dropping indexes.

use std::sync::Arc;

use lance::index::DatasetIndexExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::request::{Asked, At, OnBranch, Reply, field_path};
use crate::engine::Errand;
use crate::error::{Error, Kind, Result};
use crate::model::{IfExists, Name};
use crate::read::{IndexInfo, IndexKind, declared_metric, indexes_of};
use crate::snapshot::Snapshot;
use crate::sql::{Argument, IndexChange, Statement};

/// A kind of index as the clients name it, as SQL does, and as it is read.
const KINDS: [(&str, &str, IndexKind); 7] = [
    ("BTREE", "BTREE", IndexKind::BTree),
    ("BITMAP", "BITMAP", IndexKind::Bitmap),
    ("LABEL_LIST", "LABEL_LIST", IndexKind::LabelList),
    ("ZONEMAP", "ZONEMAP", IndexKind::ZoneMap),
    ("BLOOM_FILTER", "BLOOMFILTER", IndexKind::BloomFilter),
    ("NGRAM", "NGRAM", IndexKind::NGram),
    ("FTS", "INVERTED", IndexKind::Inverted),
];
const VECTOR_KINDS: [&str; 7] =
    ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"];
/// The settings that `CREATE INDEX` has under the same names.
const VECTOR_KEYS: [&str; 8] = [
    "num_partitions",
    "target_partition_size",
    "sample_rate",
    "max_iterations",
    "num_bits",
    "num_sub_vectors",
    "m",
    "ef_construction",
];
const TEXT_KEYS: [&str; 12] = [
    "base_tokenizer",
    "language",
    "with_position",
    "max_token_length",
    "lower_case",
    "stem",
    "remove_stop_words",
    "custom_stop_words",
    "ascii_folding",
    "min_ngram_length",
    "max_ngram_length",
    "prefix_only",
];
/// These would change what is found, and we do not have them.
const LACKING_FLAGS: [&str; 4] = ["split_identifiers", "split_on_numerics", "preserve_original", "index_operators"];

#[derive(Deserialize)]
struct NewIndex {
    column: String,
    index_type: String,
    plugin_type: Option<String>,
    name: Option<String>,
    replace: Option<bool>,
    branch: Option<String>,
    #[serde(alias = "distance_type")]
    metric_type: Option<String>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

/// What `CREATE INDEX` is to build.
struct Method {
    name: &'static str,
    kind: IndexKind,
    properties: Vec<(&'static str, Value)>,
}

impl NewIndex {
    fn method(&self) -> Result<Method> {
        let wanted = self.plugin_type.as_ref().unwrap_or(&self.index_type).to_uppercase();
        let given = |keys: &[&'static str]| -> Vec<_> {
            keys.iter().filter_map(|key| Some((*key, self.settings.get(*key)?.clone()))).collect()
        };
        if VECTOR_KINDS.contains(&wanted.as_str()) {
            let own = [("index_type", json!(wanted)), ("metric", json!(self.metric_type))];
            return Ok(Method {
                name: "ANN",
                kind: IndexKind::Vector,
                properties: [given(&VECTOR_KEYS), own.to_vec()].concat(),
            });
        }
        if let Some((flag, _)) = given(&LACKING_FLAGS).iter().find(|(_, value)| *value == true) {
            return Err(Error::unsupported(format!("a text index has no '{flag}' here")));
        }
        let found = KINDS.into_iter().find(|(theirs, ours, _)| [*theirs, *ours].contains(&wanted.as_str()));
        let (_, name, kind) =
            found.ok_or_else(|| Error::unsupported(format!("there is no index of the kind '{wanted}' here")))?;
        Ok(Method { name, kind, properties: if kind == IndexKind::Inverted { given(&TEXT_KEYS) } else { Vec::new() } })
    }

    /// An index of another kind keeps the column's usual name.
    fn usual_name(&self, kind: IndexKind, others: &[Arc<IndexInfo>]) -> String {
        let first = format!("{}_idx", self.column.replace('`', ""));
        let is_free =
            |name: &String| others.iter().all(|other| other.kind == kind || !Name::loose(name).matches(&other.name));
        std::iter::once(first.clone())
            .chain((2..).map(|number| format!("{first}_{number}")))
            .find(is_free)
            .unwrap_or(first)
    }
}

pub async fn create(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let index: NewIndex = asked.json(errand).await?;
    let table = asked.table(errand, OnBranch { branch: index.branch.clone() }).await?;
    let head = errand.alterable(&table).await?;
    let others = errand.activity.run(indexes_of(&head)).await?;
    let method = index.method()?;
    let name = Name::loose(index.name.clone().unwrap_or_else(|| index.usual_name(method.kind, &others)));
    let if_exists = match (index.replace, asked.flag("exist_ok")?) {
        (None | Some(true), false) => IfExists::Replace,
        (_, true) => IfExists::Skip,
        (Some(false), false) => IfExists::Fail,
    };
    if if_exists == IfExists::Fail && others.iter().any(|other| name.matches(&other.name)) {
        return Err(Error::new(Kind::AlreadyExists, format!("the index '{name}' already exists")));
    }
    let change = IndexChange::Create {
        if_exists,
        column: field_path(&index.column)?.into_iter().map(Name::exact).collect(),
        method: Some(method.name.into()),
        properties: method
            .properties
            .into_iter()
            .map(|(key, value)| (Some(key.into()), Argument::Value(value)))
            .collect(),
    };
    errand.carry_out(Statement::Index { table, name, change }).await.map(|()| Reply::done())
}

/// It has the keys of a list's entry and those of an index's statistics.
async fn described(snapshot: &Snapshot, indexes: &[Arc<IndexInfo>]) -> Result<Vec<Value>> {
    let dataset = snapshot.dataset();
    let descriptions = dataset.describe_indices(None).await?;
    let describe = |index: &Arc<IndexInfo>| {
        let description = descriptions.iter().find(|description| description.name() == index.name);
        let scalar_kind = KINDS.into_iter().find(|(_, _, kind)| *kind == index.kind).map(|(theirs, ..)| theirs);
        let vector_kind =
            description.map(|description| description.index_type()).filter(|kind| VECTOR_KINDS.contains(kind));
        let first = index.segments.first();
        let unindexed = index.unindexed(snapshot).rows;
        Ok(json!({
            "index_name": index.name,
            "index_type": scalar_kind.or(vector_kind).unwrap_or("Unknown"),
            "columns": [dataset.schema().field_path_minimal(index.field_id)?],
            "status": "done",
            "index_uuid": first.map(|segment| segment.uuid.to_string()),
            "index_version": first.map(|segment| segment.index_version),
            "created_at": first.and_then(|segment| segment.created_at).map(|time| time.to_rfc3339()),
            "type_url": description.map(|description| description.type_url()),
            "index_details": description.and_then(|description| description.details().ok()),
            "distance_type": declared_metric(index).filter(|_| index.kind == IndexKind::Vector).map(|metric| metric.to_string()),
            "num_indexed_rows": snapshot.live_rows().saturating_sub(unindexed),
            "num_unindexed_rows": unindexed,
            "num_indices": index.segments.len(),
            "num_segments": index.segments.len(),
            "size_bytes": index.stored_bytes(),
        }))
    };
    indexes.iter().map(describe).collect()
}

async fn readable(errand: &Errand, asked: &Asked) -> Result<Snapshot> {
    errand.whole(&asked.table(errand, asked.json::<At>(errand).await?).await?).await
}

/// The one in the request's path.
async fn named(errand: &Errand, asked: &Asked, snapshot: &Snapshot) -> Result<Arc<IndexInfo>> {
    let name = asked.name("index").unwrap_or_default();
    let indexes = errand.activity.run(indexes_of(snapshot)).await?;
    let found = indexes.iter().find(|index| index.name == name).cloned();
    found.ok_or_else(|| Error::new(Kind::NotFound, format!("the index '{name}' was not found")))
}

pub async fn list(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let snapshot = readable(errand, asked).await?;
    let mut indexes = errand.activity.run(indexes_of(&snapshot)).await?.to_vec();
    indexes.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(Reply::Json(json!({ "indexes": errand.activity.run(described(&snapshot, &indexes)).await? })))
}

pub async fn stats(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let snapshot = readable(errand, asked).await?;
    let index = named(errand, asked, &snapshot).await?;
    Ok(Reply::Json(errand.activity.run(described(&snapshot, &[index])).await?.remove(0)))
}

/// Caches fill as they are used, so this only tells whether the index is there.
pub async fn prewarm(errand: &Errand, asked: &Asked) -> Result<Reply> {
    named(errand, asked, &readable(errand, asked).await?).await.map(|_| Reply::done())
}

pub async fn remove(errand: &Errand, asked: &Asked) -> Result<Reply> {
    let table = asked.table(errand, asked.json::<OnBranch>(errand).await?).await?;
    let name = Name::exact(&named(errand, asked, &errand.alterable(&table).await?).await?.name);
    let statement = Statement::Index { table, name, change: IndexChange::Drop { if_exists: false } };
    errand.carry_out(statement).await.map(|()| Reply::done())
}
