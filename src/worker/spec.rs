//! What `CREATE INDEX` asks for: checked against the column, and turned into Lance's parameters.

use arrow::datatypes::DataType;
use lance::index::vector::VectorIndexParams;
use lance_index::pb::VectorIndexDetails;
use lance_index::pb::vector_index_details::Compression;
use lance_index::scalar::{BuiltinIndexType, InvertedIndexParams, ScalarIndexParams};
use lance_index::vector::bq::RQBuildParams;
use lance_index::vector::hnsw::builder::HnswBuildParams;
use lance_index::vector::ivf::IvfBuildParams;
use lance_index::vector::pq::PQBuildParams;
use lance_index::vector::sq::builder::SQBuildParams;
use lance_index::{IndexParams, IndexType};
use lance_linalg::distance::DistanceType;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Kind, Result};
use crate::model::{Arguments, Metric, Name};
use crate::read::{IndexInfo, Shape};
use crate::snapshot::Snapshot;

/// The worker gets this as it is, and works out the same parameters again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    /// The column, as Lance spells a path.
    pub path: String,
    method: String,
    properties: Vec<(String, Value)>,
}

type LanceParameters = (IndexType, Box<dyn IndexParams>);

fn invalid(message: String) -> Error {
    Error::new(Kind::IndexInvalid, message)
}

fn usual_method(column: &DataType) -> &'static str {
    match column {
        _ if Shape::of(column).is_some() => "ANN",
        // Whoever indexes lists of floats takes them for vectors, and is told how to make them so.
        DataType::List(item) | DataType::LargeList(item) if item.data_type().is_floating() => "ANN",
        DataType::List(_) | DataType::LargeList(_) => "LABEL_LIST",
        DataType::Boolean => "BITMAP",
        _ => "BTREE",
    }
}

impl Spec {
    pub fn new(
        snapshot: &Snapshot,
        column: &[Name],
        method: Option<&str>,
        properties: Vec<(String, Value)>,
    ) -> Result<Self> {
        let check = || {
            let schema = snapshot.dataset().schema();
            let mut id = 0;
            let mut data_type = DataType::Null;
            let mut fields = &schema.fields;
            for name in column {
                let stored = name.column(fields.iter().map(|field| field.name.as_str()))?;
                let field = fields
                    .iter()
                    .find(|field| field.name == stored)
                    .ok_or_else(|| Error::internal("a column vanished"))?;
                id = field.id;
                data_type = field.data_type();
                fields = &field.children;
            }
            let spec = Self {
                path: schema.field_path(id)?,
                method: method.unwrap_or(usual_method(&data_type)).into(),
                properties,
            };
            spec.parameters(snapshot.dataset()).map(|_| spec)
        };
        check().map_err(
            |error: Error| {
                if error.kind() == Kind::InvalidArgument { error.with_kind(Kind::IndexInvalid) } else { error }
            },
        )
    }

    /// A vector index of the same kind and metric, with partitions for the rows that the table has now.
    /// None for any other index, and for one that does not record how it was built.
    pub fn retraining(index: &IndexInfo) -> Option<Self> {
        let details = index.segments.first()?.index_details.as_ref().filter(|details| !details.value.is_empty())?;
        let details = details.to_msg::<VectorIndexDetails>().ok()?;
        let mut properties: Vec<(&str, Value)> = vec![("metric", details.metric_type().as_str_name().into())];
        let codes = match details.compression {
            Some(Compression::Pq(pq)) => {
                properties.extend([("num_bits", pq.num_bits.into()), ("num_sub_vectors", pq.num_sub_vectors.into())]);
                "PQ"
            }
            Some(Compression::Rq(rq)) => {
                properties.push(("num_bits", rq.num_bits.into()));
                "RQ"
            }
            Some(Compression::Sq(_)) => "SQ",
            Some(Compression::Flat(_)) | None => "FLAT",
        };
        let mut kind = format!("IVF_{codes}");
        if let Some(graph) = details.hnsw_index_config {
            kind = format!("IVF_HNSW_{codes}");
            properties.push(("m", graph.max_connections.into()));
            properties.push(("ef_construction", graph.construction_ef.into()));
            properties.push(("max_level", graph.max_level.into()));
        }
        properties.push(("index_type", kind.into()));
        properties.push(("target_partition_size", details.target_partition_size.into()));
        // Zero stands for a value that was not given.
        let given = properties.into_iter().filter(|(_, value)| *value != 0);
        let properties = given.map(|(key, value)| (key.into(), value)).collect();
        Some(Self { path: index.path.clone(), method: "ANN".into(), properties })
    }

    pub(super) fn parameters(&self, dataset: &lance::Dataset) -> Result<LanceParameters> {
        let field = dataset
            .schema()
            .field(&self.path)
            .ok_or_else(|| invalid(format!("column '{}' was not found", self.path)))?;
        let data_type = field.data_type();
        let mut arguments = Arguments::new("CREATE INDEX", self.properties.clone())?;
        let item = if let DataType::List(item) | DataType::LargeList(item) = &data_type {
            Some(item.data_type())
        } else {
            None
        };
        let is_json = lance_arrow::json::is_json_field(&field.into());
        let is_plain = !data_type.is_nested() && data_type != DataType::Null && !field.is_blob() && !is_json;
        let needs = |fits: bool, wanted: &str| {
            if fits {
                Ok(())
            } else {
                Err(invalid(format!(
                    "{} needs a column of {wanted}, and '{}' has the type {data_type}",
                    self.method, self.path
                )))
            }
        };
        let scalar = |index_type, builtin| {
            (index_type, Box::new(ScalarIndexParams::for_builtin(builtin)) as Box<dyn IndexParams>)
        };
        let parameters = match self.method.as_str() {
            "BTREE" => needs(is_plain, "single values").map(|()| scalar(IndexType::BTree, BuiltinIndexType::BTree))?,
            "BITMAP" => {
                needs(is_plain, "single values").map(|()| scalar(IndexType::Bitmap, BuiltinIndexType::Bitmap))?
            }
            "ZONEMAP" => {
                needs(is_plain, "single values").map(|()| scalar(IndexType::ZoneMap, BuiltinIndexType::ZoneMap))?
            }
            "BLOOMFILTER" => needs(is_plain && can_hash(&data_type), "numbers, text, bytes, dates or times")
                .map(|()| scalar(IndexType::BloomFilter, BuiltinIndexType::BloomFilter))?,
            "LABEL_LIST" => needs(item.is_some_and(|item| !item.is_nested()), "lists")
                .map(|()| scalar(IndexType::LabelList, BuiltinIndexType::LabelList))?,
            "NGRAM" => {
                needs(data_type.is_string(), "text").map(|()| scalar(IndexType::NGram, BuiltinIndexType::NGram))?
            }
            "INVERTED" => {
                needs(item.unwrap_or(&data_type).is_string(), "text").and_then(|()| inverted(&mut arguments))?
            }
            "ANN" => {
                let shape = Shape::of(&data_type);
                needs(shape.is_some(), "vectors (ALTER COLUMN ... TYPE FLOAT[n] makes them of lists)")?;
                let rows = dataset.fragments().iter().filter_map(|fragment| fragment.num_rows()).sum();
                ann(&mut arguments, &shape.ok_or_else(|| Error::internal("no vectors"))?, rows)?
            }
            other => {
                return Err(invalid(format!(
                    "'{other}' is no kind of index; use BTREE, BITMAP, ZONEMAP, BLOOMFILTER, LABEL_LIST, NGRAM, INVERTED or ANN"
                )));
            }
        };
        arguments.finish().map(|()| parameters)
    }
}

/// The types that Lance's Bloom filter takes.
fn can_hash(data_type: &DataType) -> bool {
    use DataType as T;
    let is_time = matches!(data_type, T::Date32 | T::Date64 | T::Time32(_) | T::Time64(_) | T::Timestamp(..));
    let is_other = matches!(data_type, T::Float32 | T::Float64 | T::Binary | T::LargeBinary);
    data_type.is_integer() || data_type.is_string() || is_time || is_other
}

fn inverted(arguments: &mut Arguments) -> Result<LanceParameters> {
    type Setter = fn(InvertedIndexParams, bool) -> InvertedIndexParams;
    let mut params = InvertedIndexParams::default().with_position(arguments.flag("with_position")?.unwrap_or(true));
    let tokenizers = ["simple", "whitespace", "raw", "ngram"].map(|name| (name, name));
    if let Some(tokenizer) = arguments.choice("base_tokenizer", &tokenizers)? {
        params = params.base_tokenizer(tokenizer.into());
    }
    if let Some(language) = arguments.text("language")? {
        let capitalised: String = language
            .chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(language.to_lowercase().chars().skip(1))
            .collect();
        params = params
            .language(&capitalised)
            .map_err(|_| arguments.error(format!("'language' names no known language: '{language}'")))?;
    }
    if let Some(length) = arguments.count("max_token_length", 1, 1 << 16)? {
        params = params.max_token_length(Some(length));
    }
    if let Some(length) = arguments.count("min_ngram_length", 1, 64)? {
        params = params.ngram_min_length(length as u32);
    }
    if let Some(length) = arguments.count("max_ngram_length", 1, 64)? {
        params = params.ngram_max_length(length as u32);
    }
    if let Some(words) = arguments.list("custom_stop_words")? {
        let words = words.iter().map(|word| word.as_str().map(String::from)).collect::<Option<_>>();
        params = params.custom_stop_words(Some(words.ok_or_else(|| arguments.error("a stop word must be text"))?));
    }
    let flags: [(_, Setter); 5] = [
        ("prefix_only", InvertedIndexParams::ngram_prefix_only),
        ("lower_case", InvertedIndexParams::lower_case),
        ("stem", InvertedIndexParams::stem),
        ("remove_stop_words", InvertedIndexParams::remove_stop_words),
        ("ascii_folding", InvertedIndexParams::ascii_folding),
    ];
    for (key, set) in flags {
        params = arguments.flag(key)?.into_iter().fold(params, set);
    }
    Ok((IndexType::Inverted, Box::new(params)))
}

fn product_quantizer(arguments: &mut Arguments, shape: &Shape, rows: usize) -> Result<PQBuildParams> {
    let default = [16, 8, 4, 2]
        .into_iter()
        .find(|width| shape.dimension.is_multiple_of(*width) && shape.dimension > *width)
        .map_or(1, |width| shape.dimension / width);
    let num_sub_vectors = arguments.count("num_sub_vectors", 1, shape.dimension as u64)?.unwrap_or(default);
    let num_bits = arguments.choice("num_bits", &[("4", 4), ("8", 8)])?.unwrap_or(8);
    if !shape.dimension.is_multiple_of(num_sub_vectors) || (num_bits == 4 && num_sub_vectors % 2 == 1) {
        return Err(arguments.error(format!(
            "'num_sub_vectors' must divide the dimension, {}, and be even with 4 bits",
            shape.dimension
        )));
    }
    if (1..1 << num_bits).contains(&rows) && !shape.is_multi {
        return Err(arguments.error(format!(
            "PQ needs at least {} rows to train on, and the table has {rows}; use IVF_FLAT",
            1 << num_bits
        )));
    }
    Ok(PQBuildParams { num_sub_vectors, num_bits, ..PQBuildParams::default() })
}

fn graph(arguments: &mut Arguments) -> Result<HnswBuildParams> {
    let default = HnswBuildParams::default();
    Ok(HnswBuildParams {
        m: arguments.count("m", 2, 512)?.unwrap_or(default.m),
        ef_construction: arguments.count("ef_construction", 1, 1 << 16)?.unwrap_or(default.ef_construction),
        max_level: arguments.count("max_level", 1, 32)?.map_or(default.max_level, |level| level as u16),
        ..default
    })
}

fn ann(arguments: &mut Arguments, shape: &Shape, rows: usize) -> Result<LanceParameters> {
    let is_bytes = shape.element == DataType::UInt8;
    let kinds = ["IVF_PQ", "IVF_FLAT", "IVF_SQ", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"]
        .map(|name| (name, name));
    let default_kind = if is_bytes {
        "IVF_FLAT"
    } else if arguments.has("num_sub_vectors") || arguments.has("num_bits") {
        "IVF_PQ"
    } else {
        "IVF_SQ"
    };
    let kind = arguments.choice("index_type", &kinds)?.unwrap_or(default_kind);
    let default_metric = if is_bytes {
        Metric::Hamming
    } else if shape.is_multi {
        Metric::Cosine
    } else {
        Metric::L2
    };
    let metric = DistanceType::from(arguments.choice("metric", &Metric::NAMES)?.unwrap_or(default_metric));
    if (metric == DistanceType::Hamming) != is_bytes || (is_bytes && !kind.ends_with("FLAT")) {
        return Err(arguments
            .error("the 'metric' hamming goes with vectors of uint8, and those with IVF_FLAT or IVF_HNSW_FLAT"));
    }
    let num_partitions = arguments.count("num_partitions", 1, 1 << 24)?;
    // On an empty table Lance only records the index, and it is trained once there are rows.
    if (1..num_partitions.unwrap_or(1)).contains(&rows) {
        return Err(arguments
            .error(format!("the table has {rows} rows, too few to train on; add rows or lower 'num_partitions'")));
    }
    let target_partition_size = arguments.count("target_partition_size", 1, 1 << 32)?;
    // Lance's own choice has far fewer, of which a search would scan a large share. A graph needs no small ones.
    let is_ours_to_choose = rows > 0 && target_partition_size.is_none() && !kind.contains("HNSW");
    let num_partitions = num_partitions.or(is_ours_to_choose.then(|| rows.isqrt().max(1)));
    let default = IvfBuildParams::default();
    let ivf = IvfBuildParams {
        num_partitions,
        target_partition_size,
        max_iters: arguments.count("max_iterations", 1, 10_000)?.unwrap_or(default.max_iters),
        sample_rate: arguments.count("sample_rate", 1, 1 << 16)?.unwrap_or(default.sample_rate),
        ..default
    };
    let params = match kind {
        "IVF_FLAT" => VectorIndexParams::with_ivf_flat_params(metric, ivf),
        "IVF_PQ" => VectorIndexParams::with_ivf_pq_params(metric, ivf, product_quantizer(arguments, shape, rows)?),
        "IVF_SQ" => VectorIndexParams::with_ivf_sq_params(metric, ivf, SQBuildParams::default()),
        "IVF_RQ" if !shape.dimension.is_multiple_of(8) => {
            return Err(arguments.error("IVF_RQ needs a dimension that 8 divides"));
        }
        "IVF_RQ" => {
            let default = RQBuildParams::default();
            let num_bits = arguments.count("num_bits", 1, 9)?.map_or(default.num_bits, |bits| bits as u8);
            VectorIndexParams::with_ivf_rq_params(metric, ivf, RQBuildParams { num_bits, ..default })
        }
        "IVF_HNSW_FLAT" => VectorIndexParams::ivf_hnsw(metric, ivf, graph(arguments)?),
        "IVF_HNSW_SQ" => {
            VectorIndexParams::with_ivf_hnsw_sq_params(metric, ivf, graph(arguments)?, SQBuildParams::default())
        }
        _ => VectorIndexParams::with_ivf_hnsw_pq_params(
            metric,
            ivf,
            graph(arguments)?,
            product_quantizer(arguments, shape, rows)?,
        ),
    };
    Ok((IndexType::Vector, Box::new(params)))
}
