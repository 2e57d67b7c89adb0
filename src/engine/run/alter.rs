//! `ALTER TABLE`, `TRUNCATE` and `RESTORE`.

use futures::FutureExt;

use super::attempt::{Attempt, Reliance};
use super::{drops, maintain, upkeep};
use crate::auth::Right;
use crate::bind::check_readable;
use crate::engine::answers::Done;
use crate::error::Result;
use crate::model::{RefKind, check_ref_name, marks};
use crate::sql::{Alteration, Argument, ColumnChange, TableRef};
use crate::write::PropertyChanges;

/// None removes the comment.
pub fn comment_text(attempt: &Attempt<'_>, text: &Argument) -> Result<Option<String>> {
    if attempt.context.value(text)?.is_null() {
        return Ok(None);
    }
    Ok(Some(attempt.context.text("comment", text)?).filter(|text| !text.is_empty()))
}

pub async fn alter(attempt: &Attempt<'_>, table: &TableRef, alteration: &Alteration) -> Result<Done> {
    let right = if matches!(alteration, Alteration::Truncate) { Right::Write } else { Right::Alter };
    let reliance = match alteration {
        Alteration::Optimize
        | Alteration::Vacuum { .. }
        | Alteration::CreateRef { .. }
        | Alteration::DropRef { .. } => Reliance::Nothing,
        _ => Reliance::OnRows,
    };
    let target = attempt.target(table, right, reliance).await?;
    let writer = attempt.writer(&target.permit);
    let head = &target.head;
    let select = |source: TableRef| {
        attempt.within_budget(async move {
            attempt.binder.snapshot(&head.timeline, attempt.binder.selector(&source)?, None).await
        })
    };
    let ref_name = |kind: &RefKind, name| check_ref_name(kind.name(), attempt.context.text("name", name)?);
    // An error may show a stored value.
    let may_read = || check_readable(attempt.run.call, head);
    match alteration {
        Alteration::Truncate => return Done::counted(writer.truncate(head).await?),
        Alteration::Optimize => return maintain::optimize(attempt, &target).await.map(Done::reporting),
        Alteration::Vacuum { retain, dry_run } => {
            return maintain::vacuum(attempt, &target, retain.as_ref(), *dry_run).await.map(Done::reporting);
        }
        Alteration::AddColumns { columns, if_not_exists } => {
            if columns.iter().any(|column| column.computed.is_some()) {
                may_read()?;
            }
            writer.add_columns(head, columns, *if_not_exists).boxed().await?;
        }
        Alteration::Column { column, change } => match change {
            ColumnChange::Type { data_type, using } => {
                may_read()?;
                writer.change_type(head, column, data_type, using.as_deref()).boxed().await?
            }
            ColumnChange::Nullable(nullable) => writer.set_nullable(head, column, *nullable).await?,
            ColumnChange::Default(text) => {
                let mark = text.as_deref().map(marks::default_mark).transpose()?;
                writer.mark_column(head, column, marks::DEFAULT, mark).await?
            }
            ColumnChange::Comment(text) => {
                writer.mark_column(head, column, marks::COMMENT, comment_text(attempt, text)?).await?
            }
        },
        Alteration::Comment(text) => {
            writer.change_properties(head, PropertyChanges::commenting(comment_text(attempt, text)?)).await?
        }
        Alteration::Rename(path) => drops::rename(attempt, head, path).boxed().await?,
        Alteration::DropColumns { columns, if_exists } => writer.drop_columns(head, columns, *if_exists).await?,
        Alteration::RenameColumn { from, to } => writer.rename_column(head, from, to).await?,
        Alteration::CreateRef { kind, name, if_exists, version } => {
            let snapshot = select(TableRef { version: version.clone(), ..table.clone() }).await?;
            writer.create_ref(&snapshot, *kind, &ref_name(kind, name)?, *if_exists).await?;
        }
        Alteration::DropRef { kind, name, if_exists } => {
            let name = ref_name(kind, name)?;
            if *kind == RefKind::Branch && name != "main" {
                let branch = head.timeline.on(Some(&name))?;
                let clones = attempt.within_budget(attempt.clones_of(head.table())).await?;
                if let Some(clone) = clones.iter().find(|clone| clone.needs_any_in(&branch.place.path)) {
                    return Err(clone.refusal("this branch's files"));
                }
            }
            writer.drop_ref(head, *kind, &name, *if_exists).await?
        }
        Alteration::SetProperties(list) => {
            let arguments = attempt.context.arguments("SET PROPERTIES", list, &[])?;
            writer.change_properties(head, PropertyChanges::setting(arguments, writer.min_vacuum_retention)?).await?;
            upkeep::announce(attempt.run.parts, &head.timeline).await;
        }
        Alteration::UnsetProperties(names) => {
            writer.change_properties(head, PropertyChanges::removing(names)?).await?;
            upkeep::announce(attempt.run.parts, &head.timeline).await;
        }
        Alteration::Restore(source) => writer.restore(head, &select(TableRef::clone(source)).await?).await?,
    }
    Done::counted(0)
}
