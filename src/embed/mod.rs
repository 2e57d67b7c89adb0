//! Calls the embedding models that the operator has configured.

mod endpoint;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

pub use endpoint::ModelOptions;

use crate::auth::Principal;
use crate::clock::Budget;
use crate::error::{Error, Result, suggestion};
use crate::model::types::strict_cast;
use crate::model::{Embedder, pb};
use crate::resources::Use;
use endpoint::Endpoint;

/// A ticket holds no more, and must stay small enough to be sent.
const MOST_PINNED_BYTES: usize = 1 << 20;

/// All models, by their names here.
pub struct Models(BTreeMap<String, Arc<Endpoint>>);

impl Models {
    pub fn new(options: &BTreeMap<String, ModelOptions>) -> Result<Arc<Self>> {
        let open = |(name, options): (&String, &ModelOptions)| {
            Ok((name.clone(), Endpoint::new(name, options.clone())?.into()))
        };
        Ok(Arc::new(Self(options.iter().map(open).collect::<Result<_>>()?)))
    }
}

/// A call's thread waits for it, as a function of SQL must. So requests have a thread of their own, which nothing holds up.
fn network() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || Builder::new_multi_thread().worker_threads(1).thread_name("models").enable_all().build();
    RUNTIME.get_or_init(start).as_ref().map_err(Error::internal)
}

/// The models as one statement sees them.
pub struct StatementModels {
    models: Arc<Models>,
    principal: Arc<Principal>,
    budget: Budget,
    is_preparing: bool,
    is_used: AtomicBool,
    pinned: Mutex<Vec<pb::PinnedEmbedding>>,
}

fn vectors(each: &[Option<&[f32]>], dimensions: usize) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(each.len() * dimensions);
    for (row, vector) in each.iter().enumerate() {
        values.extend(vector.unwrap_or_default());
        values.resize((row + 1) * dimensions, 0.0);
    }
    let item = Field::new_list_field(DataType::Float32, true).into();
    let present = NullBuffer::from_iter(each.iter().map(Option::is_some));
    Ok(Arc::new(FixedSizeListArray::try_new(
        item,
        dimensions as i32,
        Arc::new(Float32Array::from(values)),
        Some(present),
    )?))
}

impl StatementModels {
    pub fn new(models: Arc<Models>, principal: Arc<Principal>, budget: Budget) -> Self {
        Self { models, principal, budget, is_preparing: false, is_used: false.into(), pinned: Mutex::default() }
    }

    pub fn for_preparing(self) -> Self {
        Self { is_preparing: true, ..self }
    }

    /// With the vectors that a ticket holds.
    pub fn knowing(self, pinned: Vec<pb::PinnedEmbedding>) -> Self {
        Self { pinned: pinned.into(), ..self }
    }

    /// For a ticket. None if the statement names no model.
    pub fn pinned(&self) -> Option<Vec<pb::PinnedEmbedding>> {
        self.is_used.load(Relaxed).then(|| self.pinned.lock().clone())
    }

    fn endpoint(&self, name: &str) -> Result<&Arc<Endpoint>> {
        self.principal.permit_model(name)?;
        self.is_used.store(true, Relaxed);
        self.models.0.get(name).ok_or_else(|| {
            let known =
                self.models.0.keys().map(String::as_str).filter(|known| self.principal.permit_model(known).is_ok());
            Error::invalid(format!("the configuration has no [models.{name}]{}", suggestion(name, known)))
        })
    }

    fn call(&self, endpoint: &Arc<Endpoint>, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let endpoint = endpoint.clone();
        let budget = self.budget.clone();
        let task = network()?.spawn(async move { budget.run(endpoint.embed(&texts)).await });
        tokio::task::block_in_place(|| futures::executor::block_on(task))?
    }
}

impl Embedder for StatementModels {
    fn dimensions(&self, model: &str) -> Result<usize> {
        Ok(self.endpoint(model)?.options.dimensions)
    }

    fn embed(&self, model: &str, texts: &ArrayRef) -> Result<ArrayRef> {
        let endpoint = self.endpoint(model)?;
        let dimensions = endpoint.options.dimensions;
        let reserved = Use::Values.reservation();
        reserved.try_grow(2 * size_of::<f32>() * dimensions * texts.len())?;
        let texts = strict_cast(texts, &DataType::LargeUtf8)?;
        let mut distinct = Vec::new();
        let mut numbers = HashMap::new();
        let mut number = |text| {
            *numbers.entry(text).or_insert_with(|| {
                distinct.push(String::from(text));
                distinct.len() - 1
            })
        };
        // The API refuses empty text.
        let given = texts.as_string::<i64>().iter().map(|text| text.filter(|text| !text.is_empty()));
        let rows: Vec<_> = given.map(|text| text.map(&mut number)).collect();
        let made = self.call(endpoint, distinct)?;
        vectors(&Vec::from_iter(rows.into_iter().map(|number| Some(&made[number?][..]))), dimensions)
    }

    fn embed_constant(&self, model: &str, text: &str) -> Result<Option<ArrayRef>> {
        let endpoint = self.endpoint(model)?;
        let dimensions = endpoint.options.dimensions;
        if text.is_empty() {
            return vectors(&[None], dimensions).map(Some);
        }
        if self.is_preparing {
            return Ok(None);
        }
        let is_it =
            |one: &&pb::PinnedEmbedding| one.model == model && one.text == text && one.vector.len() == dimensions;
        if let Some(known) = self.pinned.lock().iter().find(is_it) {
            return vectors(&[Some(&known.vector)], dimensions).map(Some);
        }
        let vector = self.call(endpoint, vec![text.into()])?.remove(0);
        let array = vectors(&[Some(&vector)], dimensions)?;
        let mut pinned = self.pinned.lock();
        if pinned.iter().map(prost::Message::encoded_len).sum::<usize>() < MOST_PINNED_BYTES {
            pinned.push(pb::PinnedEmbedding { model: model.into(), text: text.into(), vector });
        }
        Ok(Some(array))
    }
}
