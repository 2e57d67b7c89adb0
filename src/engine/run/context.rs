//! What every statement has at hand while it runs.

use std::sync::Arc;

use datafusion::common::ScalarValue;

use crate::activity::{Activity, Call, Length, SHORT_TEXT_BYTES};
use crate::bind::Binder;
use crate::clock::{Clock, SystemClock};
use crate::dialect::{self, Context, SessionNames};
use crate::embed::StatementModels;
use crate::engine::parts::Parts;
use crate::error::Result;
use crate::sql::Parsed;
use crate::write::Queries;

/// One call on its way through the engine.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub parts: &'a Arc<Parts>,
    pub call: &'a Call,
    pub activity: &'a Activity,
}

impl<'a> Run<'a> {
    /// For a statement that is only described. The audit log does not take it for one that ran.
    pub async fn parse_only(self, text: &str) -> Result<Parsed> {
        let limits = self.parts.sources.limits.sql;
        if (SHORT_TEXT_BYTES..=limits.sql_bytes).contains(&text.len()) {
            self.activity.budget.run(self.activity.admit(Length::Long)).await?;
        }
        let parsed = self.activity.compute(|| dialect::parse(text, limits))?;
        if parsed.only_looks_at_server() {
            self.activity.exempt();
        }
        Ok(parsed)
    }

    pub async fn parse(self, text: &str) -> Result<Parsed> {
        let parsed = self.parse_only(text).await?;
        self.activity.set_kind(parsed.statement.kind());
        Ok(parsed)
    }

    /// Before an expression that came by itself is parsed, as for a statement of that length.
    pub async fn admit_text(self, bytes: usize) -> Result<()> {
        self.activity.meter().add_text(bytes.min(self.parts.sources.limits.sql.sql_bytes));
        self.activity.admit(if bytes < SHORT_TEXT_BYTES { Length::Short } else { Length::Long }).await?;
        if bytes > 0 {
            // The next poll has the stack for it.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    pub fn models(self) -> StatementModels {
        StatementModels::new(
            self.parts.sources.models.clone(),
            self.call.principal.clone(),
            self.activity.budget.clone(),
        )
    }

    /// For planning a statement that starts now.
    pub fn context(self, parameters: Option<&'a [ScalarValue]>) -> Context<'a> {
        self.context_with(parameters, Arc::new(self.models()), SystemClock.now_nanos())
    }

    pub fn context_with(
        self,
        parameters: Option<&'a [ScalarValue]>,
        models: Arc<StatementModels>,
        now_nanos: i64,
    ) -> Context<'a> {
        let mut context = self.parts.planner.context(&self.call.settings.time_zone, now_nanos, parameters, models);
        let (catalog, schema) = self.parts.sources.catalogs.current_names(&self.call.settings);
        context.names = SessionNames { user: self.call.principal.name().into(), catalog, schema };
        context
    }

    pub fn queries(self, context: &'a Context<'a>) -> Queries<'a> {
        let Parts { planner, sources, .. } = self.parts.as_ref();
        Queries { planner, reader: &sources.reader, settings: &self.call.settings, context }
    }

    pub fn binder(self, context: &'a Context<'a>) -> Binder<'a> {
        Binder::new(&self.parts.sources, self.call, self.activity, context)
    }
}
