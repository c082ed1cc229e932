//! Splits delimited text into rows of cells.
//!
//! The csv crate accepts any input: an unclosed quote silently swallows the rows after it.

use std::io::{BufRead, Bytes};
use std::iter::Peekable;

use super::record::{RECORD_BYTES, unreadable, utf8};
use crate::model::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    /// Spaces around cells are layout, as in `a, b, c`.
    pub padded: bool,
}

#[derive(Debug)]
pub struct Row {
    pub line: u64,
    pub cells: Result<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Plain,
    Quoted,
    /// Just after a quote, which either ends the cell or is the first of a pair.
    Closed,
}

pub struct Splitter<R: BufRead> {
    input: Peekable<Bytes<R>>,
    dialect: Dialect,
    line: u64,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        Self { input: input.bytes().peekable(), dialect, line: 1 }
    }

    fn skip(&mut self, wanted: u8) -> bool {
        self.input.next_if(|byte| byte.as_ref().is_ok_and(|byte| *byte == wanted)).is_some()
    }

    fn read_row(&mut self) -> Result<Row> {
        let Dialect { delimiter, padded } = self.dialect;
        let line = self.line;
        let (mut cells, mut cell, mut state, mut fault) = (Vec::new(), Vec::new(), State::Plain, None);
        for _ in 0..RECORD_BYTES {
            let byte = self.input.next().transpose().map_err(unreadable)?;
            let is_crlf = byte == Some(b'\r') && self.skip(b'\n');
            self.line += u64::from(matches!(byte, Some(b'\r' | b'\n')));
            match (state, byte) {
                (State::Quoted, None) => return Err(Error::invalid(format!("line {line}: a quote is never closed"))),
                (State::Quoted, Some(b'"')) if self.skip(b'"') => cell.push(b'"'),
                (State::Quoted, Some(b'"')) => state = State::Closed,
                (State::Quoted, Some(_)) if is_crlf => cell.extend(b"\r\n"),
                (State::Quoted, Some(byte)) => cell.push(byte),
                (_, None | Some(b'\r' | b'\n')) => {
                    cells.push(finish(cell, padded && state == State::Plain));
                    return Ok(Row { line, cells: fault.map_or_else(|| cells.into_iter().collect(), Err) });
                }
                (_, Some(byte)) if byte == delimiter => {
                    cells.push(finish(std::mem::take(&mut cell), padded && state == State::Plain));
                    state = State::Plain;
                }
                (State::Plain, Some(b'"')) if cell.is_empty() => state = State::Quoted,
                (State::Plain, Some(b' ')) if padded && cell.is_empty() => {}
                (State::Plain, Some(byte)) => cell.push(byte),
                (State::Closed, Some(b' ')) => {}
                (State::Closed, Some(_)) => {
                    let cause = "text follows a closing quote; within quotes, write a quote twice";
                    fault.get_or_insert_with(|| Error::invalid(cause).at(format_args!("column {}", cells.len() + 1)));
                }
            }
        }
        Err(Error::limit(format!("line {line}: the row is over {} MiB; is a quote left open?", RECORD_BYTES >> 20)))
    }
}

fn finish(mut cell: Vec<u8>, trim: bool) -> Result<String> {
    if trim {
        cell.truncate(cell.trim_ascii_end().len());
    }
    utf8(cell)
}

/// Blank rows are left out.
impl<R: BufRead> Iterator for Splitter<R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.input.peek()?;
            match self.read_row() {
                Ok(Row { cells: Ok(cells), .. }) if cells.iter().all(|cell| cell.trim().is_empty()) => {}
                row => return Some(row),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str, padded: bool) -> Vec<String> {
        let show = |row: Result<Row>| match row {
            Ok(Row { line, cells }) => format!("{line} {}", cells.map_or_else(|error| error.message, |c| c.join("|"))),
            Err(error) => error.message,
        };
        Splitter::new(text.as_bytes(), Dialect { delimiter: b',', padded }).map(show).collect()
    }

    #[test]
    fn rows_know_their_line_whatever_ends_it() {
        let text = "a,b\r\n\r\n\"x\r\n\"\"y\"\"\", z\r,\n5\" nail,";
        assert_eq!(split(text, false), ["1 a|b", "3 x\r\n\"y\"| z", "6 5\" nail|"]);
    }

    #[test]
    fn padding_is_dropped_outside_quotes() {
        assert_eq!(split("a , \" b, c \" , d ", true), ["1 a| b, c |d"]);
    }

    #[test]
    fn a_stray_quote_never_swallows_rows_silently() {
        assert_eq!(split("1,a\n2,\"b\n3,c\n", false), ["1 1|a", "line 2: a quote is never closed"]);
        assert!(split("1,\"a\n2,\"b\"\n", false)[0].starts_with("1 column 2: text follows a closing quote"));
    }
}
