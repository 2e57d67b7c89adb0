//! `embed('model', text)`. Its type depends on the model, so lowering puts a function for that model in its place.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::kernel::{Kernel, on_columns};
use crate::model::Embedder;

pub const EMBED: &str = "embed";

/// Only makes the name known.
pub fn listed() -> Arc<ScalarUDF> {
    Kernel::function(EMBED, |_| DataType::Null, |_| plan_err!("embed cannot stand here"))
}

struct Embed {
    model: String,
    embedder: Arc<dyn Embedder>,
    result_type: DataType,
    signature: Signature,
}

/// The function of one text. No other replica knows its name, so a plan that holds it stays here.
pub fn embedding_by(model: &str, embedder: &Arc<dyn Embedder>) -> Result<ScalarUDF> {
    let signature = Signature::any(1, Volatility::Stable);
    Ok(Embed { model: model.into(), embedder: embedder.clone(), result_type: embedder.result_type(model)?, signature }
        .into())
}

impl std::fmt::Debug for Embed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "embed({:?})", self.model)
    }
}

impl PartialEq for Embed {
    fn eq(&self, other: &Self) -> bool {
        self.model == other.model
    }
}

impl Eq for Embed {}

impl Hash for Embed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.model.hash(state);
    }
}

impl ScalarUDFImpl for Embed {
    fn name(&self) -> &str {
        "checked_embed"
    }

    /// DataFusion tells the columns of a plan apart by this.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(format!("embed({:?}, {})", self.model, arguments[0].schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_columns(&call, |given| Ok(self.embedder.embed(&self.model, &given[0])?))
    }
}
