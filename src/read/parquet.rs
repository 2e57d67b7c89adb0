//! Parquet files as one table: a file, a folder, or what a pattern matches.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::StreamTable;
use crate::error::{Error, Kind, Result};
use crate::model::files::{Partition, batch_rows, check_no_delta_log, is_hidden};
use crate::model::types::{rewrite_types, without_views};
use crate::model::{Batches, digest128};
use crate::storage::{Location, Place};

/// One file, as it was when it was listed.
#[derive(Clone)]
struct File {
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    /// Below the folder that was listed.
    name: String,
}

impl AsyncFileReader for File {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        let options = GetOptions { if_match: self.meta.e_tag.clone(), range: Some(range.into()), ..Default::default() };
        let get = async { self.store.get_opts(&self.meta.location, options).await?.bytes().await };
        let failure = |error| match error {
            object_store::Error::Precondition { .. } => ParquetFiles::changed(),
            other => other.into(),
        };
        get.map(move |bytes| bytes.map_err(|error| ParquetError::External(Box::new(failure(error))))).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let size = self.meta.size;
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(64 << 10));
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

impl File {
    async fn rows(self, all: SchemaRef, wanted: SchemaRef) -> Result<Batches> {
        let partition = Partition::of(&self.name);
        let builder = ParquetRecordBatchStreamBuilder::new(self).await?;
        partition.check_columns(builder.schema(), &all)?;
        let columns = wanted.fields().iter().filter_map(|field| builder.schema().index_of(field.name()).ok());
        let mask = ProjectionMask::roots(builder.parquet_schema(), columns);
        let rows = batch_rows(builder.metadata());
        let batches = builder.with_projection(mask).with_batch_size(rows).build()?;
        Ok(batches.map(move |batch| partition.fitted(&batch?, &wanted)).boxed())
    }

    fn blame(&self) -> impl Fn(Error) -> Error + Clone + use<> {
        let name = if self.name.is_empty() { self.meta.location.filename().unwrap_or_default() } else { &self.name };
        let name = name.to_string();
        move |error| error.context(format_args!("the file '{name}'"))
    }
}

/// At least one, in the order of their names.
pub struct ParquetFiles(Vec<File>);

impl ParquetFiles {
    /// A text's location up to its first part with a wildcard, and the pattern from there on.
    pub fn split_pattern(text: &str) -> (&str, Option<&str>) {
        let Some(wildcard) = text.find(['*', '?', '[']) else { return (text, None) };
        match text[..wildcard].rfind('/') {
            Some(slash) => (&text[..=slash], Some(&text[slash + 1..])),
            None => (".", Some(text)),
        }
    }

    pub fn changed() -> Error {
        Error::new(Kind::SnapshotNotFound, "the files have changed since the statement began; run it again")
    }

    pub async fn list(place: &Place, pattern: Option<&str>) -> Result<Self> {
        let store = &place.store.inner;
        if pattern.is_none() && place.path.filename().is_some() {
            match store.head(&place.path).await {
                Err(object_store::Error::NotFound { .. }) => {}
                meta => return Ok(Self(vec![File { store: store.clone(), meta: meta?, name: String::new() }])),
            }
        }
        let pattern = pattern.map(glob::Pattern::new).transpose();
        let pattern = pattern.map_err(|error| Error::invalid(format!("the pattern is not valid: {}", error.msg)))?;
        let by_parts = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let mut files = Vec::new();
        let mut listing = store.list(Some(&place.path));
        while let Some(meta) = listing.try_next().await? {
            let parts = meta.location.prefix_match(&place.path).into_iter().flatten();
            let name = parts.map(|part| part.as_ref().to_string()).collect::<Vec<_>>().join("/");
            let is_wanted = match &pattern {
                Some(pattern) => pattern.matches_with(&name, by_parts),
                None => check_no_delta_log(&name).map(|()| name.to_lowercase().ends_with(".parquet"))?,
            };
            if is_wanted && !is_hidden(&name) {
                files.push(File { store: store.clone(), meta, name });
            }
        }
        if files.is_empty() {
            let message = "no Parquet file was found there; for a folder of files with other names, add /* to it";
            return Err(Error::new(Kind::NotFound, message));
        }
        files.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(Self(files))
    }

    pub fn locations(&self, folder: &Location) -> impl Iterator<Item = Location> {
        self.0.iter().map(|file| file.name.split_terminator('/').fold(folder.clone(), |place, part| place.join(part)))
    }

    /// It changes if any file comes, goes or changes.
    pub fn fingerprint(&self) -> u64 {
        let state = |File { meta, name, .. }: &File| format!("{name} {} {:?}", meta.size, meta.e_tag);
        digest128(self.0.iter().map(state)) as u64
    }

    /// The first file gives the columns' types.
    pub async fn table(self) -> Result<StreamTable> {
        let first = &self.0[0];
        let opened = ParquetRecordBatchStreamBuilder::new(first.clone()).await;
        let opened = opened.map_err(Error::from).map_err(first.blame())?;
        let fields = opened.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let own = rewrite_types(&Schema::new(fields.collect::<Vec<_>>()), without_views);
        let partitions: Vec<_> = self.0.iter().map(|file| Partition::of(&file.name)).collect();
        let schema = SchemaRef::new(Partition::extend(&own, partitions.iter()));
        let rows = opened.metadata().file_metadata().num_rows() as usize;
        // A short statement must be sure of it.
        let rows = (self.0.len() == 1).then_some(rows);

        let all = schema.clone();
        let start = move |columns: Vec<usize>| {
            let all = all.clone();
            let rows_of = move |file: File| {
                let (all, wanted, blame) = (all.clone(), all.project(&columns), file.blame());
                let rows = async move { file.rows(all, wanted?.into()).await };
                futures::stream::once(rows).try_flatten().map_err(blame).boxed()
            };
            futures::stream::iter(self.0.clone()).flat_map(rows_of).boxed()
        };
        Ok(StreamTable { name: "ParquetScan", schema, rows, start: Arc::new(start) })
    }
}
