//! Streams rows into a new Parquet file, which never replaces another.

use arrow::datatypes::Schema;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;

use crate::error::{Error, Kind, Result};
use crate::model::{Batches, ParquetEncoder};
use crate::storage::Place;

fn is_taken() -> Error {
    Error::new(Kind::AlreadyExists, "something of that name exists, and COPY replaces nothing; name a new file")
}

/// Returns the number of rows.
async fn upload(file: &mut BufWriter, schema: &Schema, mut rows: Batches) -> Result<u64> {
    let mut encoder = ParquetEncoder::new(schema)?;
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        file.put(encoder.write(&batch)?.into()).await?;
    }
    file.put(encoder.finish()?.into()).await?;
    Ok(count)
}

/// Returns the number of rows.
pub async fn write_parquet(place: Place, schema: Schema, rows: Batches) -> Result<u64> {
    let store = crate::storage::local::syncing(&place.store).inner.clone();
    if place.location.local().is_some_and(|path| path.exists()) || place.store.exists(&place.path).await? {
        return Err(is_taken());
    }
    let mut file = BufWriter::new(store.clone(), place.path.clone()).with_max_concurrency(2);
    let claimed = async {
        let count = upload(&mut file, &schema, rows).await?;
        // An upload in parts cannot be made on condition, so an empty file takes the name just before it ends.
        match store.put_opts(&place.path, "".into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                Err(is_taken())
            }
            put => put.map(|_| count).map_err(Error::from),
        }
    };
    let count = match claimed.await {
        Ok(count) => count,
        Err(error) => {
            drop(file.abort().await);
            return Err(error);
        }
    };
    if let Err(error) = file.shutdown().await {
        drop(store.delete(&place.path).await);
        return Err(Error::new(Kind::Storage, "the file could not be completed").caused_by(error));
    }
    Ok(count)
}
