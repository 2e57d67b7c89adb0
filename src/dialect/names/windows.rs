//! Writes named windows out where they are used.

use datafusion::sql::sqlparser::ast::{Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};

use crate::error::{Error, Result};
use crate::sql::{marker_of, name_of};

/// The windows of one SELECT, each complete.
#[derive(Default)]
pub struct Windows(Vec<(String, WindowSpec)>);

impl Windows {
    pub fn of(definitions: Vec<NamedWindowDefinition>) -> Result<Self> {
        let mut windows = Self::default();
        for NamedWindowDefinition(name, definition) in definitions {
            if windows.0.iter().any(|(earlier, _)| *earlier == name.value) {
                return Err(Error::invalid(format!("the window '{}' is defined twice", name.value)));
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => windows.named(&other)?.clone(),
                NamedWindowExpr::WindowSpec(window) => windows.extended(window)?,
            };
            windows.0.push((name.value, window));
        }
        Ok(windows)
    }

    fn named(&self, name: &Ident) -> Result<&WindowSpec> {
        let stored = name_of(name).pick(self.0.iter().map(|(name, _)| name.as_str()))?;
        let found = self.0.iter().find(|(name, _)| Some(name.as_str()) == stored).map(|(_, window)| window);
        found.ok_or_else(|| Error::invalid(format!("the window '{}' is not defined", name.value)))
    }

    fn extended(&self, own: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &own.window_name else { return Ok(own) };
        let base = self.named(name)?.clone();
        let orders_twice = !own.order_by.is_empty() && !base.order_by.is_empty();
        let has_partition = own.partition_by.iter().any(|key| marker_of(key).is_none());
        if has_partition || orders_twice || (own.window_frame.is_some() && base.window_frame.is_some()) {
            let message =
                format!("a window that extends '{}' may add only an order or a frame that it lacks", name.value);
            return Err(Error::invalid(message));
        }
        let order_by = [base.order_by, own.order_by].concat();
        let window_frame = own.window_frame.or(base.window_frame);
        let partition_by = [base.partition_by, own.partition_by].concat();
        Ok(WindowSpec { window_name: None, partition_by, order_by, window_frame })
    }

    pub fn write_out(&self, over: &mut WindowType) -> Result<()> {
        *over = WindowType::WindowSpec(match &*over {
            WindowType::NamedWindow(name) => self.named(name)?.clone(),
            WindowType::WindowSpec(window) => self.extended(window.clone())?,
        });
        Ok(())
    }
}
