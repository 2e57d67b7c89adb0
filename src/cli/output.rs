//! Prints a result as a table that fits the terminal, as CSV, or as JSON lines.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, ContentArrangement, Table};

use crate::error::Result;

/// A table is laid out whole, so a long result is printed as several.
const TABLE_ROWS: usize = 1000;
const LONGEST_CELL_ON_A_TERMINAL: usize = 200;

/// How the shell prints rows.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// One object a line
    Json,
}

/// Prints one result as its batches come.
pub struct Printer {
    format: Format,
    schema: Schema,
    pending: Vec<Vec<String>>,
    has_printed: bool,
    width: Option<u16>,
}

/// NULL is None.
fn cells(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let options = FormatOptions::new().with_display_error(true);
    let columns = batch
        .columns()
        .iter()
        .map(|column| Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls())))
        .collect::<Result<Vec<_>>>()?;
    let cell = |row, (values, nulls): &(ArrayFormatter<'_>, Option<arrow::buffer::NullBuffer>)| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| values.value(row).to_string())
    };
    Ok((0..batch.num_rows()).map(|row| columns.iter().map(|column| cell(row, column)).collect()).collect())
}

/// Empty text is quoted, so that it differs from NULL.
fn csv_line(cells: impl IntoIterator<Item = Option<String>>) -> String {
    let field = |cell: Option<String>| match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        other => other.unwrap_or_default(),
    };
    cells.into_iter().map(field).collect::<Vec<_>>().join(",") + "\n"
}

/// A stored value must not be able to move the cursor.
fn printable(text: &str, most: usize) -> String {
    let shown: String = text
        .chars()
        .take(most)
        .flat_map(|c| if c.is_control() && c != '\n' { c.escape_default().collect() } else { vec![c] })
        .collect();
    if text.chars().nth(most).is_some() { shown + "…" } else { shown }
}

impl Printer {
    pub fn new(format: Format, schema: Schema) -> Self {
        let width = console::Term::stdout().size_checked().map(|(_, columns)| columns);
        Self { format, schema, pending: Vec::new(), has_printed: false, width }
    }

    fn csv_header(&mut self, out: &mut impl Write) -> std::io::Result<()> {
        let names = self.schema.fields().iter().map(|field| Some(field.name().clone()));
        if std::mem::replace(&mut self.has_printed, true) { Ok(()) } else { out.write_all(csv_line(names).as_bytes()) }
    }

    fn flush_table(&mut self, out: &mut impl Write) -> std::io::Result<()> {
        let mut table = Table::new();
        table
            .load_preset("││──╞═╪╡│    ┬┴┌┐└┘")
            .set_header(self.schema.fields().iter().map(|field| printable(field.name(), usize::MAX)))
            .add_rows(self.pending.drain(..));
        if let Some(width) = self.width {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
        }
        let numbers =
            table.column_iter_mut().zip(self.schema.fields()).filter(|(_, field)| field.data_type().is_numeric());
        numbers.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        self.has_printed = true;
        writeln!(out, "{table}")
    }

    pub fn print(&mut self, batch: &RecordBatch) -> Result<std::io::Result<()>> {
        let out = &mut std::io::BufWriter::new(std::io::stdout().lock());
        Ok(match self.format {
            Format::Json => {
                let mut writer = arrow::json::WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .build::<_, arrow::json::writer::LineDelimited>(Vec::new());
                writer.write(batch)?;
                out.write_all(&writer.into_inner())
            }
            Format::Csv => self
                .csv_header(out)
                .and(cells(batch)?.into_iter().try_for_each(|row| out.write_all(csv_line(row).as_bytes()))),
            Format::Table => cells(batch)?.into_iter().try_for_each(|row| {
                let is_plan = self.schema.index_of("plan").is_ok();
                let most = if self.width.is_some() && !is_plan { LONGEST_CELL_ON_A_TERMINAL } else { usize::MAX };
                self.pending.push(row.iter().map(|cell| printable(cell.as_deref().unwrap_or("NULL"), most)).collect());
                if self.pending.len() == TABLE_ROWS { self.flush_table(out) } else { Ok(()) }
            }),
        }
        .and_then(|()| out.flush()))
    }

    pub fn finish(mut self) -> std::io::Result<()> {
        let out = &mut std::io::stdout().lock();
        match self.format {
            Format::Csv => self.csv_header(out),
            Format::Table if !self.pending.is_empty() || !self.has_printed => self.flush_table(out),
            _ => Ok(()),
        }
    }
}
