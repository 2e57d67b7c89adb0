//! The one resolver: which table, column, output or window a name stands for.

mod outputs;
mod scope;
mod source;
mod tables;
mod windows;

pub use outputs::{Output, Outputs, Precedence};
pub use scope::{Names, Scope, as_outer, field_of};
pub use source::{Attribute, Reference, Source, SourceName, Visibility};
pub use tables::{common_table_name, mark_tables};
pub use windows::Windows;
