//! Prints a result as a table that fits the terminal, as CSV, or as JSON lines.

use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, ContentArrangement, Table};

use crate::error::Result;
use crate::model::types::optional_texts;

/// A table is laid out whole, so a long result is printed as several.
const TABLE_ROWS: usize = 1000;
const LONGEST_CELL_ON_A_TERMINAL: usize = 200;
/// Of a longer list, a cut table shows only the first few items.
const LONGEST_LIST: usize = 8;
const ITEMS_SHOWN: usize = 3;
/// The lines that a table's frame and the prompt take.
const FRAME_LINES: usize = 6;
/// In a cut table, no column is made narrower to fit in another.
const LEAST_COLUMN_WIDTH: usize = 12;

/// How the shell prints rows.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    /// One object a line
    Json,
    /// Only to a file
    Parquet,
}

impl Format {
    /// What a file's extension says.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "parquet" | "pq" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        }
    }
}

/// The size of the terminal, in characters.
#[derive(Clone, Copy)]
struct Screen {
    width: usize,
    /// None shows all rows and columns, whether they fit or not.
    most_rows: Option<usize>,
}

/// Prints one result as text, as its batches come.
pub struct Printer<W: Write> {
    format: Format,
    schema: Schema,
    out: BufWriter<W>,
    pending: Vec<Vec<String>>,
    has_printed: bool,
    screen: Option<Screen>,
    /// A row has come that does not fit the screen.
    is_full: bool,
    has_short_lists: bool,
}

/// A column of lists as text, with long ones cut short. None if it has no long one.
fn with_short_lists(column: &ArrayRef) -> Result<Option<ArrayRef>> {
    let items = |row| match column.data_type() {
        DataType::FixedSizeList(..) => Some(column.as_fixed_size_list().value(row)),
        DataType::List(_) => Some(column.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(column.as_list::<i64>().value(row)),
        _ => None,
    };
    let lists: Vec<_> = (0..column.len()).map(|row| items(row).filter(|_| column.is_valid(row))).collect();
    if lists.iter().flatten().all(|list| list.len() <= LONGEST_LIST) {
        return Ok(None);
    }
    let text = |list: ArrayRef| {
        let values = ArrayFormatter::try_new(&list, &FormatOptions::new().with_null("NULL"))?;
        let is_long = list.len() > LONGEST_LIST;
        let shown = (0..if is_long { ITEMS_SHOWN } else { list.len() }).map(|item| values.value(item).to_string());
        let shown: Vec<_> = shown.chain(is_long.then(|| format!("… {} values", list.len()))).collect();
        Ok(format!("[{}]", shown.join(", ")))
    };
    Ok(Some(optional_texts(lists.into_iter().map(|list| list.map(text).transpose()).collect::<Result<Vec<_>>>()?)))
}

/// NULL is None.
fn cells(columns: &[ArrayRef], rows: usize) -> Result<Vec<Vec<Option<String>>>> {
    let options = FormatOptions::new().with_display_error(true);
    let columns = columns
        .iter()
        .map(|column| Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls())))
        .collect::<Result<Vec<_>>>()?;
    let cell = |row, (values, nulls): &(ArrayFormatter<'_>, Option<arrow::buffer::NullBuffer>)| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| values.value(row).to_string())
    };
    Ok((0..rows).map(|row| columns.iter().map(|column| cell(row, column)).collect()).collect())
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

impl<W: Write> Printer<W> {
    pub fn new(format: Format, schema: Schema, out: W) -> Self {
        Self {
            format,
            schema,
            out: BufWriter::new(out),
            pending: Vec::new(),
            has_printed: false,
            screen: None,
            is_full: false,
            has_short_lists: false,
        }
    }

    /// Fits a table to the terminal, if standard output is one.
    pub fn for_terminal(self, cuts: bool) -> Self {
        let screen = |(height, width): (u16, u16)| Screen {
            width: width.into(),
            most_rows: (cuts && !self.is_plan()).then(|| usize::from(height).saturating_sub(FRAME_LINES).max(10)),
        };
        Self { screen: console::Term::stdout().size_checked().map(screen), ..self }
    }

    fn is_plan(&self) -> bool {
        self.schema.index_of("plan").is_ok()
    }

    fn most_rows(&self) -> Option<usize> {
        self.screen?.most_rows
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// How many of the first columns a table shows.
    fn columns_shown(&self) -> usize {
        let all = self.schema.fields().len();
        let Some(Screen { width, most_rows: Some(_) }) = self.screen else { return all };
        let mut taken = 1;
        let fits = |column: &usize| {
            let cells = self.pending.iter().map(|row| &row[*column]).chain([self.schema.field(*column).name()]);
            let widest = cells.map(|cell| console::measure_text_width(cell)).max().unwrap_or(0);
            // Two spaces and a line stand beside each.
            taken += widest.min(LEAST_COLUMN_WIDTH) + 3;
            taken <= width
        };
        (0..all).take_while(fits).count().max(1)
    }

    /// What a table that was cut does show.
    pub fn left_out(&self) -> Option<String> {
        let (all, shown) = (self.schema.fields().len(), self.columns_shown());
        let is_cut = self.is_full || shown < all || self.has_short_lists;
        let rows = counted_rows(self.pending.len() as u64);
        let rows = if self.is_full { format!("the first {rows}") } else { rows };
        let columns = if shown < all { format!(", {shown} of {all} columns") } else { String::new() };
        (is_cut && self.format == Format::Table).then(|| rows + &columns)
    }

    fn csv_header(&mut self) -> std::io::Result<()> {
        if std::mem::replace(&mut self.has_printed, true) {
            return Ok(());
        }
        self.out.write_all(csv_line(self.schema.fields().iter().map(|field| Some(field.name().clone()))).as_bytes())
    }

    fn flush_table(&mut self) -> std::io::Result<()> {
        let shown = self.columns_shown();
        let mut table = Table::new();
        table
            .load_preset("││──╞═╪╡│    ┬┴┌┐└┘")
            .set_header(self.schema.fields().iter().take(shown).map(|field| printable(field.name(), usize::MAX)))
            .add_rows(self.pending.drain(..).map(|row| row.into_iter().take(shown)));
        if let Some(screen) = self.screen {
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(screen.width as u16);
        }
        if self.most_rows().is_some() && table.row_count() > 1 {
            table.row_iter_mut().for_each(|row| _ = row.max_height(1));
        }
        let numbers =
            table.column_iter_mut().zip(self.schema.fields()).filter(|(_, field)| field.data_type().is_numeric());
        numbers.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        self.has_printed = true;
        writeln!(self.out, "{table}")
    }

    fn add_to_table(&mut self, batch: &RecordBatch) -> Result<std::io::Result<()>> {
        let mut batch = batch.clone();
        let mut columns = batch.columns().to_vec();
        if let Some(most) = self.most_rows() {
            self.is_full = self.pending.len() + batch.num_rows() > most;
            batch = batch.slice(0, batch.num_rows().min(most - self.pending.len()));
            for (shown, whole) in columns.iter_mut().zip(batch.columns()) {
                let short = with_short_lists(whole)?;
                self.has_short_lists |= short.is_some();
                *shown = short.unwrap_or(whole.clone());
            }
        }
        let is_brief = self.most_rows().is_some() && self.schema.index_of("statement").is_err();
        let most = if is_brief { LONGEST_CELL_ON_A_TERMINAL } else { usize::MAX };
        Ok(cells(&columns, batch.num_rows())?.into_iter().try_for_each(|row| {
            self.pending.push(row.iter().map(|cell| printable(cell.as_deref().unwrap_or("NULL"), most)).collect());
            if self.pending.len() == TABLE_ROWS && self.most_rows().is_none() { self.flush_table() } else { Ok(()) }
        }))
    }

    pub fn print(&mut self, batch: &RecordBatch) -> Result<std::io::Result<()>> {
        let printed = match self.format {
            Format::Json => {
                let mut writer = arrow::json::WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .build::<_, arrow::json::writer::LineDelimited>(Vec::new());
                writer.write(batch)?;
                self.out.write_all(&writer.into_inner())
            }
            Format::Csv => {
                let mut lines = cells(batch.columns(), batch.num_rows())?.into_iter().map(csv_line);
                self.csv_header().and_then(|()| lines.try_for_each(|line| self.out.write_all(line.as_bytes())))
            }
            Format::Table | Format::Parquet => self.add_to_table(batch)?,
        };
        Ok(printed.and_then(|()| self.out.flush()))
    }

    /// Shows the rows that a table has so far.
    pub fn flush(&mut self) -> std::io::Result<()> {
        if !self.pending.is_empty() {
            self.flush_table()?;
        }
        self.out.flush()
    }

    pub fn finish(mut self) -> std::io::Result<()> {
        match self.format {
            Format::Csv => self.csv_header()?,
            Format::Table if !self.pending.is_empty() || !self.has_printed => self.flush_table()?,
            _ => {}
        }
        self.out.flush()
    }
}

pub fn counted_rows(rows: u64) -> String {
    format!("{rows} row{}", if rows == 1 { "" } else { "s" })
}
