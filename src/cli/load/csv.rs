//! Reads CSV files as people save them. A first pass over all rows finds their faults and their columns' types.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use csv::{ByteRecord, StringRecord};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use super::cells::{Content, DecimalMark, normal_form};
use super::files::{File, Reader, Sink};
use crate::error::{Error, Result};
use crate::model::types::{conform, optional_texts};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const ROWS_TO_TELL_THE_DELIMITER: usize = 100;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;
/// Is read after each file. The crate lets a quote run to the end without complaint, and it then holds this line.
const LAST_LINE: &str = "\n\0end\0\n";
const HEADER_ADVICE: &str = "if a title stands above the header, give --skip with the number of lines to pass over";

/// The flags for CSV files.
#[derive(clap::Args)]
#[group(id = "csv")]
pub struct Options {
    /// CSV: the character between cells, or `tab` [default: what fits of , ; tab |]
    #[arg(long, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// CSV: how many lines stand above the header
    #[arg(long, value_name = "LINES", default_value_t = 0)]
    skip: u64,
    /// CSV: such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// CSV: the decimal mark of numbers
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<DecimalMark>,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [only] => Ok(*only),
        _ => Err("give one character, or `tab`"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(label.as_bytes()).ok_or("no encoding has this name")
}

/// A row that is not blank.
struct Row {
    line: u64,
    cells: StringRecord,
}

/// A file's text from its header on.
struct Text {
    rest: Box<dyn BufRead>,
    lines_before: u64,
    /// The crate then stops after a row's CR, before it has counted the line.
    has_crlf: bool,
    /// What Excel's `sep=;` line says.
    stated_delimiter: Option<u8>,
}

impl Text {
    fn open(file: &File, options: &Options, bar: &ProgressBar) -> Result<Self> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let encoding = options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
        let mut rest = BufReader::new(decoder.build(bar.wrap_read(file.open()?)));
        for _ in 0..options.skip {
            rest.skip_until(b'\n')?;
        }
        let mut first = Vec::new();
        rest.read_until(b'\n', &mut first)?;
        let stated_delimiter = match first.trim_ascii_end() {
            [b's', b'e', b'p', b'=', stated] => Some(*stated),
            _ => None,
        };
        let has_crlf = first.ends_with(b"\r\n");
        first.retain(|_| stated_delimiter.is_none());
        let rest = Box::new(std::io::Cursor::new(first).chain(rest).chain(LAST_LINE.as_bytes()));
        Ok(Self {
            rest,
            has_crlf,
            lines_before: options.skip + u64::from(stated_delimiter.is_some()),
            stated_delimiter,
        })
    }

    fn rows(self, delimiter: u8) -> impl Iterator<Item = Result<Row>> {
        let Self { rest, lines_before, has_crlf, .. } = self;
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(rest);
        let mut next = move || {
            let mut cells = ByteRecord::new();
            if !reader
                .read_byte_record(&mut cells)
                .map_err(|error| Error::invalid(format!("cannot read it: {error}")))?
            {
                return Ok(None);
            }
            // A record's own position is that of the blank lines before it, so this counts back from its end.
            let is_unclosed = cells.as_slice().ends_with(LAST_LINE.as_bytes());
            let breaks = cells.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
            let breaks = breaks + u64::from(!has_crlf && !is_unclosed);
            let line = lines_before + reader.position().line().saturating_sub(breaks);
            if is_unclosed {
                return Err(Error::invalid(format!("line {line}: a quote is never closed")));
            }
            let cells = StringRecord::from_byte_record(cells).map_err(|_| {
                Error::invalid(format!(
                    "line {line} is not UTF-8; name the file's encoding, as in --encoding windows-1252"
                ))
            })?;
            Ok(Some(Row { line, cells }))
        };
        let is_blank = |row: &Row| row.cells.as_slice().trim().is_empty() || row.cells.as_slice() == LAST_LINE.trim();
        std::iter::from_fn(move || next().transpose()).filter(move |row| !row.as_ref().is_ok_and(is_blank))
    }
}

/// The one that gives the first rows equal numbers of cells. With none, the one that splits most of them, so that the
/// fault is then reported in its terms.
fn find_delimiter(file: &File, options: &Options) -> Result<u8> {
    let open = || Text::open(file, options, &ProgressBar::hidden());
    if let Some(known) = options.delimiter.or(open()?.stated_delimiter) {
        return Ok(known);
    }
    let mut fitting = Vec::new();
    let mut likeliest = (0, b',');
    for delimiter in DELIMITERS {
        let rows = open()?.rows(delimiter).take(ROWS_TO_TELL_THE_DELIMITER).map_while(Result::ok);
        let widths: Vec<_> = rows.map(|row| row.cells.len()).collect();
        let split = widths.iter().filter(|width| **width > 1).count();
        if split > 0 && split == widths.len() && widths.iter().all(|width| *width == widths[0]) {
            fitting.push(delimiter);
        }
        if split > likeliest.0 && 2 * split > widths.len() {
            likeliest = (split, delimiter);
        }
    }
    match fitting[..] {
        [] => Ok(likeliest.1),
        [only] => Ok(only),
        [first, second, ..] => Err(Error::invalid(format!(
            "both {:?} and {:?} could stand between its cells; choose with --delimiter",
            char::from(first),
            char::from(second)
        ))),
    }
}

/// How one file is laid out.
struct Layout {
    delimiter: u8,
    /// For each cell of the header. An empty one is no column, and has no values below it.
    names: Vec<String>,
}

impl Layout {
    fn new(delimiter: u8, header: &StringRecord) -> Result<Self> {
        let mut names: Vec<_> = header.iter().map(|name| name.trim().to_string()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(Error::invalid(format!("the header has '{twice}' twice; rename one, or {HEADER_ADVICE}")));
        }
        // So pandas writes a frame's index.
        if names[0].is_empty() && names[1..].iter().all(|name| !name.is_empty()) {
            names[0] = "column1".into();
        }
        Ok(Self { delimiter, names })
    }

    fn check(&self, Row { line, cells }: &Row) -> Result<()> {
        let has_name = |position: usize| self.names.get(position).is_some_and(|name| !name.is_empty());
        if let Some((position, _)) =
            cells.iter().enumerate().find(|(at, cell)| !has_name(*at) && !cell.trim().is_empty())
        {
            return Err(Error::invalid(format!(
                "line {line} has a value in column {}, for which the header has no name; {HEADER_ADVICE}; \
                 otherwise check its quotes, or --delimiter",
                position + 1
            )));
        }
        if (cells.len()..self.names.len()).any(has_name) {
            let (found, wanted) = (cells.len(), self.names.len());
            return Err(Error::invalid(format!("line {line} has {found} of the header's {wanted} cells")));
        }
        Ok(())
    }

    /// Each with its position among a row's cells.
    fn columns(&self) -> impl Iterator<Item = (usize, &String)> {
        self.names.iter().enumerate().filter(|(_, name)| !name.is_empty())
    }
}

/// What a first pass has found in some files.
pub struct Csv {
    options: Options,
    layouts: HashMap<PathBuf, Layout>,
    /// In the order of the first file.
    names: Vec<String>,
    contents: HashMap<String, Content>,
}

impl Csv {
    pub fn survey(files: &[File], options: Options, bar: &ProgressBar) -> Result<Self> {
        let mut csv = Self { options, layouts: HashMap::new(), names: Vec::new(), contents: HashMap::new() };
        files.iter().try_for_each(|file| csv.survey_file(file, bar).map_err(|error| file.blame(error)))?;
        if let Some(name) = csv.names.iter().find(|name| csv.contents[*name] == Content::CommaNumber) {
            return Err(Error::invalid(format!(
                "column '{name}' has numbers with a comma; give --decimal , if that is their decimal mark, \
                 or --decimal . if the point is"
            )));
        }
        Ok(csv)
    }

    fn survey_file(&mut self, file: &File, bar: &ProgressBar) -> Result<()> {
        let delimiter = find_delimiter(file, &self.options)?;
        let mut rows = Text::open(file, &self.options, bar)?.rows(delimiter);
        let header = rows.next().ok_or_else(|| Error::invalid("it is empty, and needs at least a header"))??;
        let mut layout = Layout::new(delimiter, &header.cells)?;
        let mut contents: Vec<_> =
            layout.names.iter().map(|name| self.contents.get(name).copied().unwrap_or_default()).collect();
        for row in rows {
            let row = row?;
            layout.check(&row)?;
            contents.iter_mut().zip(&row.cells).for_each(|(content, cell)| content.add(cell, self.options.decimal));
        }
        // A sheet's margin, and no index after all.
        if header.cells[0].trim().is_empty() && contents[0] == Content::Nothing {
            layout.names[0].clear();
        }
        self.contents.extend(layout.columns().map(|(position, name)| (name.clone(), contents[position])));
        if self.names.is_empty() {
            self.names.extend(layout.columns().map(|(_, name)| name.clone()));
        }
        self.layouts.insert(file.path.clone(), layout);
        Ok(())
    }

    fn field(&self, name: &str, is_new_table: bool) -> Field {
        Field::new(name, if is_new_table { self.contents[name].data_type() } else { DataType::Utf8 }, true)
    }

    fn batch(&self, rows: &[StringRecord], layout: &Layout, is_new_table: bool) -> Result<RecordBatch> {
        let texts = |(position, name): (usize, &String)| {
            let is_text = self.contents[name] == Content::Text;
            let cells = rows.iter().map(|row| row.get(position).unwrap_or_default());
            let cells = cells.map(|cell| if is_text { cell.into() } else { normal_form(cell, self.options.decimal) });
            optional_texts(cells.map(|cell| Some(cell).filter(|cell| !cell.is_empty())))
        };
        let fields: Vec<_> = layout.columns().map(|(_, name)| self.field(name, is_new_table)).collect();
        conform(&layout.columns().map(texts).collect::<Vec<_>>(), rows.len(), &Schema::new(fields).into())
    }
}

impl Reader for Csv {
    fn schema(&self, is_new_table: bool) -> Schema {
        Schema::new(self.names.iter().map(|name| self.field(name, is_new_table)).collect::<Vec<_>>())
    }

    fn read(&self, file: &File, is_new_table: bool, bar: &ProgressBar, sink: &mut Sink<'_>) -> Result<()> {
        let layout = &self.layouts[&file.path];
        let mut rows = Vec::new();
        let mut bytes = 0;
        for row in Text::open(file, &self.options, bar)?.rows(layout.delimiter).skip(1) {
            let row = row?;
            layout.check(&row)?;
            bytes += row.cells.as_slice().len();
            rows.push(row.cells);
            if rows.len() == BATCH_ROWS || bytes > BATCH_BYTES {
                sink(self.batch(&std::mem::take(&mut rows), layout, is_new_table)?)?;
                bytes = 0;
            }
        }
        sink(self.batch(&rows, layout, is_new_table)?)
    }
}
