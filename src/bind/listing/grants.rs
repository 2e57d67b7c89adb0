//! `SHOW GRANTS`.

use arrow::array::RecordBatch;

use crate::auth::Principal;
use crate::error::Result;
use crate::model::types::{optional_texts, table, texts};

/// One thing that a role gives, or leaves out.
pub struct Grant {
    role: String,
    privilege: &'static str,
    object: String,
    detail: Option<String>,
}

pub fn table_of(all: &[Grant]) -> Result<RecordBatch> {
    table([
        ("role", texts(all.iter().map(|grant| &grant.role))),
        ("privilege", texts(all.iter().map(|grant| grant.privilege))),
        ("object", texts(all.iter().map(|grant| &grant.object))),
        ("detail", optional_texts(all.iter().map(|grant| grant.detail.as_ref()))),
    ])
}

pub fn of(caller: &Principal) -> Vec<Grant> {
    let mut all = Vec::new();
    for role in caller.roles() {
        let grant = |privilege, object: String, detail| Grant { role: role.name.clone(), privilege, object, detail };
        all.extend(role.admin.then(|| grant("admin", "*".into(), None)));
        all.extend(role.grants.iter().map(|(right, on)| grant(right.name(), on.to_string(), None)));
        all.extend(role.models.iter().map(|model| grant("model", model.clone(), None)));
        all.extend(role.rows.iter().map(|(on, condition)| grant("rows", on.to_string(), Some(condition.clone()))));
        // Naming the columns would undo their looking missing.
        all.extend(role.hide.iter().map(|(on, _)| grant("hide", on.to_string(), None)));
    }
    all
}
