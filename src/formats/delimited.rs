//! Reads CSV and its relatives: finds the delimiter and the header, then names each row's cells.

use std::cmp::Reverse;
use std::io::{BufRead, Cursor, Read};
use std::sync::Arc;

use itertools::Itertools;

use super::record::{Place, Record, Records, unreadable};
use super::split::{Dialect, Row, Splitter};
use super::spreadsheet::unguard;
use crate::model::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for in this much of the file.
const SAMPLE_BYTES: u64 = 256 << 10;
const SAMPLE_ROWS: usize = 30;

#[derive(Debug, Clone)]
pub struct Header {
    pub line: u64,
    /// A column with no name is called `#3`, by its position.
    pub names: Vec<Arc<str>>,
    pub delimiter: u8,
    /// How many rows above it, such as a title, were passed over.
    rows_above: usize,
}

impl Header {
    pub fn remark(&self) -> Option<String> {
        (self.rows_above > 0)
            .then(|| format!("line {} is taken for the header, and what is above it is left out", self.line))
    }

    /// The other columns count only where they have values.
    pub fn named(&self) -> impl Iterator<Item = &Arc<str>> {
        let names = self.names.iter().enumerate();
        names.filter(|(position, name)| name[..] != unnamed(*position)).map(|(_, name)| name)
    }
}

fn unnamed(position: usize) -> String {
    format!("#{}", position + 1)
}

/// `is_known` says whether a name is one that the header could hold. There is no header in an empty file.
pub fn read(
    mut input: impl BufRead + 'static,
    delimiter: Option<u8>,
    header_line: Option<u64>,
    is_known: &dyn Fn(&str) -> bool,
) -> Result<(Option<Header>, Records)> {
    let mut sample = Vec::new();
    input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
    let delimiters = DELIMITERS.into_iter().filter(|_| delimiter.is_none()).chain(delimiter);
    let candidates = delimiters.filter_map(|delimiter| find_header(&sample, delimiter, header_line, is_known));
    let best = candidates.min_by_key(|candidate| Reverse(candidate.score));
    let dialect = best.as_ref().map_or(Dialect { delimiter: b',', padded: false }, |best| best.dialect);
    let line = header_line.or(best.map(|best| best.line)).unwrap_or_default();

    let mut rows = Splitter::new(Cursor::new(sample).chain(input), dialect).peekable();
    let rows_above = rows.peeking_take_while(|row| row.as_ref().is_ok_and(|row| row.line < line)).count();
    let Some(Row { line, cells }) = rows.next().transpose()? else {
        return match rows_above {
            0 => Ok((None, Box::new(std::iter::empty()))),
            _ => Err(Error::invalid(format!("the file ends before line {line}"))),
        };
    };
    let titles = cells.map_err(|error| error.at(Place::Line(line)))?;
    let name = |(position, title): (usize, &String)| match title.trim() {
        "" => unnamed(position).into(),
        title => title.into(),
    };
    let names = titles.iter().enumerate().map(name).collect_vec();
    let header = Header { line, names: names.clone(), delimiter: dialect.delimiter, rows_above };
    let mut table = Table { titles, names, usual_width: None };
    let records = rows.filter_map_ok(move |Row { line, cells }| {
        Some((Place::Line(line), cells.and_then(|cells| table.record(cells)).transpose()?))
    });
    Ok((Some(header), Box::new(records)))
}

struct Candidate {
    /// Known names; or failing any, the filled cells of a row about as wide as the next one.
    score: (usize, usize),
    line: u64,
    dialect: Dialect,
}

fn find_header(sample: &[u8], delimiter: u8, line: Option<u64>, is_known: &dyn Fn(&str) -> bool) -> Option<Candidate> {
    let rows = |padded| {
        let rows = Splitter::new(sample, Dialect { delimiter, padded }).map_while(Result::ok);
        rows.skip_while(|row| Some(row.line) < line).take(SAMPLE_ROWS)
    };
    let padded = rows(true).map(|row| (row.line, row.cells.unwrap_or_default())).collect_vec();
    let scored = padded.iter().enumerate().map(|(position, (line, cells))| {
        let known = cells.iter().filter(|cell| is_known(cell.trim())).count();
        // A header's first cell is often empty, above a column of row numbers.
        let filled = 1 + cells.iter().skip(1).filter(|cell| !cell.is_empty()).count();
        let fits = padded.get(position + 1).is_none_or(|(_, next)| next.len().abs_diff(cells.len()) <= 1);
        ((known, if fits && known == 0 { filled } else { 0 }), *line)
    });
    let (score, line) =
        scored.take(if line.is_some() { 1 } else { SAMPLE_ROWS }).min_by_key(|(score, _)| Reverse(*score))?;
    let titles = rows(false).find(|row| row.line == line)?.cells.unwrap_or_default();
    let padded = titles.len() > 1 && titles[1..].iter().all(|title| title.starts_with(' '));
    Some(Candidate { score, line, dialect: Dialect { delimiter, padded } })
}

struct Table {
    titles: Vec<String>,
    names: Vec<Arc<str>>,
    /// The first row's. Some programs end every row, or only the header, with a delimiter.
    usual_width: Option<usize>,
}

impl Table {
    /// `None` for the header again, as in files that were joined.
    fn record(&mut self, cells: Vec<String>) -> Result<Option<Record>> {
        let (found, expected) = (cells.len(), self.names.len());
        if expected > 1 && cells == self.titles {
            return Ok(None);
        }
        let mut surplus = cells.iter().skip(expected).chain(self.titles.iter().skip(found));
        let is_usual = surplus.all(|cell| cell.trim().is_empty()) && *self.usual_width.get_or_insert(found) == found;
        if found != expected && !is_usual {
            let hint = if found > expected { "; put quotes around a value that holds the delimiter" } else { "" };
            return Err(Error::invalid(format!("the header has {expected} cells and this row has {found}{hint}")));
        }
        let columns = self.names.iter().zip(&self.titles).zip(cells);
        let cells = columns
            .filter(|((_, title), cell)| !(title.trim().is_empty() && cell.trim().is_empty()))
            .map(|((name, _), cell)| (name.clone(), unguard(cell)));
        Ok(Some(Record { cells: cells.collect(), ..Record::default() }))
    }
}
