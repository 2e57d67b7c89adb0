//! `SHOW CREATE TABLE` and `SHOW CREATE VIEW`.

use arrow::datatypes::Field;

use crate::error::Result;
use crate::model::{Filling, TableName, marks, pb, quoted_name, sql_type_name};
use crate::read::Layout;
use crate::snapshot::Snapshot;
use crate::write::Properties;

fn quoted_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn quoted_path(name: &TableName) -> String {
    [&name.catalog, &name.database, &name.table].map(|part| quoted_name(part)).join(".")
}

fn name_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| quoted_name(name)).collect::<Vec<_>>().join(", ")
}

fn column(field: &Field) -> Result<String> {
    let mut words = vec![quoted_name(field.name()), sql_type_name(field)];
    words.extend((!field.is_nullable()).then(|| "NOT NULL".into()));
    words.extend(marks::default_of(field)?.map(|default| format!("DEFAULT {default}")));
    if let Some(Filling { model, source, .. }) = Filling::of(field)? {
        words.push(format!("AS (embed({}, {}))", quoted_text(&model), quoted_name(&source)));
    }
    words.extend(field.metadata().get(marks::COMMENT).map(|comment| format!("COMMENT {}", quoted_text(comment))));
    Ok(words.join(" "))
}

/// Its indexes are left to `SHOW INDEX`.
pub fn of_table(table: &Snapshot) -> Result<String> {
    let schema = Layout::of(table).schema.clone();
    let mut parts = schema.fields().iter().map(|field| column(field)).collect::<Result<Vec<_>>>()?;
    let key = marks::key_columns(&schema);
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", name_list(key.iter().map(|column| schema.field(*column).name()))));
    }
    let mut statement = format!("CREATE TABLE {} (\n  {}\n)", quoted_path(&table.table().name), parts.join(",\n  "));
    let mut properties = Properties::settable(table);
    if !table.dataset().manifest().uses_stable_row_ids() {
        properties.push(("stable_row_ids".into(), "false".into()));
    }
    if !properties.is_empty() {
        let pair = |(name, value): &(String, String)| format!("{} = {}", quoted_name(name), quoted_text(value));
        statement += &format!(" PROPERTIES ({})", properties.iter().map(pair).collect::<Vec<_>>().join(", "));
    }
    Ok(statement)
}

pub fn of_view(view: &pb::StoredView) -> String {
    let columns =
        if view.columns.is_empty() { String::new() } else { format!(" ({})", name_list(view.columns.iter())) };
    let comment = view.comment.as_deref().map(|text| format!(" COMMENT {}", quoted_text(text))).unwrap_or_default();
    format!("CREATE VIEW {}{columns}{comment} AS {}", quoted_path(&view.full_name()), view.query)
}
