//! Which rows two snapshots do not share, from their manifests and deletion files alone.

use roaring::{RoaringBitmap, RoaringTreemap};

use super::side::Side;
use crate::error::Result;

/// Addresses of live rows. A row that was rewritten in place is in both.
#[derive(Default)]
pub struct Diff {
    pub removed: RoaringTreemap,
    pub added: RoaringTreemap,
}

impl Side {
    /// Names the files of each column that is read.
    fn sources(&self, position: usize) -> impl Iterator<Item = Option<u128>> {
        let rows = &self.rows;
        let fields = &self.rows.snapshot.dataset().schema().fields;
        let fragment = &rows.snapshot.dataset().fragments()[position];
        // A column with no file is all NULL, as a column that does not exist yet is.
        let is_stored = move |column: &usize| {
            !fields[*column].children.is_empty()
                || !fragment.overlays.is_empty()
                || fragment.files.iter().any(|file| file.fields.contains(&fields[*column].id))
        };
        self.positions.iter().map(move |column| {
            column.filter(is_stored).map(|column| rows.layout.source(&rows.snapshot, position, column))
        })
    }

    /// The ids of the rows at these addresses, with the addresses, a few at a time.
    pub async fn each_id(&self, addresses: &RoaringTreemap, mut visit: impl FnMut(u64, u64)) -> Result<()> {
        for (fragment, offsets) in addresses.bitmaps().collect::<Vec<_>>() {
            let position = self.rows.layout.positions[&u64::from(fragment)];
            let offsets = Vec::from_iter(offsets);
            for (id, offset) in self.rows.row_ids(position, &offsets).await?.into_iter().zip(offsets) {
                visit(id, crate::read::address(fragment.into(), offset));
            }
        }
        Ok(())
    }

    pub async fn ids(&self, addresses: &RoaringTreemap) -> Result<RoaringTreemap> {
        let mut ids = RoaringTreemap::new();
        self.each_id(addresses, |id, _| _ = ids.insert(id)).await.map(|()| ids)
    }
}

fn treemap(mut bitmaps: Vec<(u32, RoaringBitmap)>) -> RoaringTreemap {
    bitmaps.retain(|(_, rows)| !rows.is_empty());
    RoaringTreemap::from_bitmaps(bitmaps)
}

impl Diff {
    /// No `before` is the empty table.
    pub async fn between(before: Option<&Side>, after: &Side) -> Result<Self> {
        let mut removed = Vec::new();
        let mut added = Vec::new();
        let fragments = after.rows.snapshot.dataset().fragments();
        for (position, fragment) in fragments.iter().enumerate() {
            let id = fragment.id as u32;
            let Some((before, &earlier)) =
                before.and_then(|before| Some((before, before.rows.layout.positions.get(&fragment.id)?)))
            else {
                added.push((id, after.rows.live(position).await?));
                continue;
            };
            let old = &before.rows.snapshot.dataset().fragments()[earlier];
            let same_files = old.files == fragment.files && old.overlays == fragment.overlays;
            let same_schema = before.rows.snapshot.dataset().schema() == after.rows.snapshot.dataset().schema();
            let same_values = (same_files && same_schema)
                || (old.physical_rows == fragment.physical_rows && before.sources(earlier).eq(after.sources(position)));
            if same_values && old.deletion_file == fragment.deletion_file {
                continue;
            }
            let was = before.rows.live(earlier).await?;
            let is = after.rows.live(position).await?;
            removed.push((id, if same_values { &was - &is } else { was.clone() }));
            added.push((id, if same_values { is - was } else { is }));
        }
        if let Some(before) = before {
            for (position, fragment) in before.rows.snapshot.dataset().fragments().iter().enumerate() {
                if !after.rows.layout.positions.contains_key(&fragment.id) {
                    removed.push((fragment.id as u32, before.rows.live(position).await?));
                }
            }
        }
        Ok(Self { removed: treemap(removed), added: treemap(added) })
    }

    pub fn is_one_sided(&self) -> bool {
        self.removed.is_empty() || self.added.is_empty()
    }
}
