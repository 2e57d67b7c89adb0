//! Our plan nodes on the wire. They refer to the snapshots of one query, which both sides have opened.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_proto::bytes::Serializeable;
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use prost::Message;

use super::leaves::Leaf;
use crate::dialect::{with_seals_closed, with_seals_opened};
use crate::error::Error;
use crate::model::{Increment, pb};
use crate::plan::ForgetExec;
use crate::read::{ChangeScan, ChangeTable, IndexInfo, Reader, Scan, ScanExec, Share};
use crate::snapshot::{Changes, Snapshot};

const INCREMENTS: [Increment; 3] = [Increment::MinDelta, Increment::Detail, Increment::AppendOnly];

/// Encodes and decodes the nodes of one query.
pub struct Codec {
    pub reader: Arc<Reader>,
    pub tables: Vec<(Arc<[Arc<IndexInfo>]>, Snapshot)>,
}

impl std::fmt::Debug for Codec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Codec")
    }
}

fn unknown() -> Error {
    Error::internal("a plan node that replicas cannot exchange")
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Arc<dyn ExecutionPlan>, bytes: &mut Vec<u8>) -> Result<()> {
        if node.is::<ForgetExec>() {
            // It has nothing to say, and is the only one with an input.
            return Ok(());
        }
        let leaf = Leaf::of(&node).ok_or_else(unknown)?;
        let scan = leaf.scan();
        let pin = leaf.snapshot().pin();
        let table = if let Leaf::Changes(changes) = leaf { Some(&changes.table) } else { None };
        let shared = pb::SharedLeaf {
            pin: self.tables.iter().position(|(_, snapshot)| snapshot.pin() == pin).ok_or_else(unknown)? as u32,
            columns: scan.columns.iter().map(|column| *column as u32).collect(),
            names: crate::model::types::names(&node.schema()).map(String::from).collect(),
            filters: scan
                .filters
                .iter()
                .map(|filter| with_seals_opened(filter)?.to_bytes().map(Vec::from))
                .collect::<Result<_>>()?,
            limit: scan.limit.map(|limit| limit as u64),
            use_indexes: scan.use_indexes,
            share_index: scan.share.index as u32,
            share_count: scan.share.count as u32,
            share_workers: scan.share.workers.clone(),
            partitions: node.output_partitioning().partition_count() as u32,
            increment: table
                .and_then(|table| INCREMENTS.iter().position(|known| *known == table.increment))
                .map(|position| position as u32),
            window: table.map(|table| table.changes.window.clone()),
        };
        bytes.extend(shared.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let [input] = inputs {
            return Ok(ForgetExec::over(input.clone()));
        }
        let shared = pb::SharedLeaf::decode(bytes).map_err(Error::internal)?;
        let (indexes, snapshot) = self.tables.get(shared.pin as usize).ok_or_else(unknown)?;
        let scan = Scan {
            columns: shared.columns.iter().map(|column| *column as usize).collect(),
            filters: shared
                .filters
                .iter()
                .map(|filter| with_seals_closed(Expr::from_bytes_with_ctx(filter, context)?))
                .collect::<Result<_>>()?,
            limit: shared.limit.map(|limit| limit as usize),
            use_indexes: shared.use_indexes,
            share: Share {
                index: shared.share_index as usize,
                count: shared.share_count as usize,
                workers: shared.share_workers.clone(),
            },
        };
        if let Some(increment) = shared.increment {
            let changes = Changes::new(snapshot.clone(), shared.window.unwrap_or_default());
            let table = ChangeTable::new(
                self.reader.clone(),
                changes,
                *INCREMENTS.get(increment as usize).ok_or_else(unknown)?,
            )?;
            return Ok(Arc::new(ChangeScan { table, scan }.into_plan()?));
        }
        let whole = ScanExec::with_indexes(&self.reader, snapshot, scan.clone(), indexes.clone())?;
        let stored = whole.schema();
        let fields: Vec<_> =
            stored.fields().iter().zip(shared.names).map(|(field, name)| Field::clone(field).with_name(name)).collect();
        let schema = Schema::new_with_metadata(fields, stored.metadata().clone());
        Ok(Arc::new(whole.reshaped(scan, schema.into(), shared.partitions as usize)))
    }
}
