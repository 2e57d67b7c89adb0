//! Counts the conflicts that one statement has lost, which are those with other replicas and other programs.

use std::time::Duration;

use futures::FutureExt;

use super::attempt::Attempt;
use super::context::Run;
use crate::dialect::Context;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Retries {
    count: usize,
}

impl Retries {
    pub fn attempt<'a>(&self, run: Run<'a>, context: &'a Context<'a>) -> Attempt<'a> {
        let mut attempt = Attempt::new(run, context);
        attempt.is_retry = self.count > 0;
        attempt
    }

    /// Until it is time for the next try. With none left, it gives the conflict back.
    pub async fn wait(&mut self, run: Run<'_>, conflict: Error) -> Result<()> {
        let count = self.count;
        if count == run.parts.options.write_retries {
            return Err(conflict
                .context(format_args!("nothing was committed, after limits.write_retries ({count}) more tries")));
        }
        self.count += 1;
        let pause = tokio::time::sleep(Duration::from_millis(rand::random_range(0..2 << count.min(7))));
        run.activity.budget.run(pause.map(Ok)).await
    }
}
