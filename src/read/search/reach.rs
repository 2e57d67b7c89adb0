//! Divides a snapshot's rows between the segments of an index and the rest. That is done once for each snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use lance_table::format::IndexMetadata;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::allowed::{Allowed, live_ids};
use super::column::{Column, Stretch, stretches};
use crate::error::{Error, Result};
use crate::read::{IndexInfo, Rows};

/// A segment of an index, with the rows that it answers for.
pub struct Segment {
    pub metadata: IndexMetadata,
    pub allowed: Allowed,
}

/// Where each live row of a snapshot is to be searched.
pub struct Reach {
    pub segments: Vec<Segment>,
    pub rest: Vec<Stretch>,
}

/// A field's id, and the name of an index.
type Searched = (i32, Option<String>);

#[derive(Default)]
struct Known(Mutex<HashMap<Searched, Arc<OnceCell<Arc<Reach>>>>>);

impl Reach {
    pub async fn of(rows: &Rows, column: &Column, index: Option<&IndexInfo>) -> Result<Arc<Self>> {
        let searched = (column.field_id, index.map(|index| index.name.clone()));
        let known = rows.snapshot.derived(Known::default).0.lock().entry(searched).or_default().clone();
        let divide = async || Ok::<_, Error>(Arc::new(Self::divide(rows, column, index).await?));
        known.get_or_try_init(|| Box::pin(divide())).await.cloned()
    }

    async fn divide(rows: &Rows, column: &Column, index: Option<&IndexInfo>) -> Result<Self> {
        let dataset = rows.snapshot.dataset();
        let mut rest = Vec::from_iter(0..dataset.fragments().len());
        let mut segments = Vec::new();
        for metadata in index.map_or(&[][..], |index| &index.segments) {
            let listed = metadata.fragment_bitmap.clone().unwrap_or_default();
            // An overlay may have changed the values since they were indexed.
            let is_served = |position: &mut usize| {
                let fragment = &dataset.fragments()[*position];
                listed.contains(fragment.id as u32) && fragment.overlays.is_empty()
            };
            let served: Vec<_> = rest.extract_if(.., is_served).collect();
            if !served.is_empty() {
                segments.push(Segment {
                    metadata: metadata.clone(),
                    allowed: Allowed::new(live_ids(rows, &served).await?),
                });
            }
        }
        Ok(Self { segments, rest: stretches(rows, column, &rest).await? })
    }
}
