//! What a client is told about a result before it fetches it.

use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::{FlightDescriptor, FlightEndpoint, FlightInfo, Ticket};
use bytes::Bytes;

use super::encode::schema_bytes;
use super::java;
use crate::error::Result;

pub fn advertised(schema: &SchemaRef, jdbc_types: bool) -> SchemaRef {
    if jdbc_types { java::readable(schema).into() } else { schema.clone() }
}

pub fn flight_info(
    descriptor: FlightDescriptor,
    schema: &Schema,
    tickets: Vec<Bytes>,
    rows: Option<u64>,
) -> Result<FlightInfo> {
    Ok(FlightInfo {
        schema: schema_bytes(schema)?,
        flight_descriptor: Some(descriptor),
        ordered: tickets.len() == 1,
        endpoint: tickets.into_iter().map(|ticket| FlightEndpoint::new().with_ticket(Ticket { ticket })).collect(),
        total_records: rows.map_or(-1, |rows| rows as i64),
        total_bytes: -1,
        app_metadata: Bytes::new(),
    })
}
