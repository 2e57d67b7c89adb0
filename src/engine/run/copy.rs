//! `COPY (query) TO 'location'`.

use super::attempt::{Attempt, SourceRows};
use crate::activity::Length;
use crate::catalog::s3_options;
use crate::error::Result;
use crate::resources::in_background;
use crate::sql::{CopyTo, Parsed};
use crate::storage::Location;
use crate::write::write_parquet;

/// Returns the number of rows.
pub async fn to_file(attempt: &Attempt<'_>, copy: &CopyTo, parsed: &Parsed) -> Result<u64> {
    let admin = attempt.run.call.principal.admin("COPY")?;
    let text = attempt.context.text("location", &copy.location)?;
    let location = Location::parse(&text, "".as_ref())?;
    let mut options = attempt.context.arguments("COPY", &copy.options, &[])?;
    let format = options.text("format")?;
    if !format.map_or(text.ends_with(".parquet"), |format| format.eq_ignore_ascii_case("parquet")) {
        return Err(options.error("it writes only (FORMAT parquet); `lancegate sql --output` writes CSV and JSON too"));
    }
    let storage = if location.local().is_some() { Default::default() } else { s3_options(&mut options)? };
    options.finish()?;
    if !location.is_store() || text.ends_with('/') {
        return Err(options.error("the location must name one file, by a path or by a URI of an object store"));
    }
    let find = async {
        attempt.run.activity.admit(Length::Long).await?;
        attempt.run.parts.sources.catalogs.place_for_file(&admin, &location, storage).await
    };
    let place = attempt.within_budget(find).await?;
    let SourceRows { schema, rows, .. } = attempt.source_rows(parsed).await?;
    attempt.within_budget(in_background(write_parquet(place, schema.as_ref().clone(), rows))).await
}
