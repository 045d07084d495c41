//! The layouts of libpq's old printing functions, oddities included.
//!
//! Widths count bytes. Padding is written as it is needed, so no buffer's size depends on them.

mod formats;
mod tuples;

use std::ffi::CStr;
use std::io::{self, ErrorKind, Write};

pub(crate) use formats::{Options, Printout};
pub(crate) use tuples::{Boxed, Separated};

use super::{Cell, Table};
use crate::sys::search::before_nul;

/// A column's name; those of a COPY have none.
fn name(table: &Table, column: usize) -> &[u8] {
    table.column_name(column).map_or(b"", CStr::to_bytes)
}

/// A whole value, with SQL's NULL as an empty one.
fn value(table: &Table, row: usize, column: usize) -> &[u8] {
    table
        .cell(row, column)
        .and_then(Cell::bytes)
        .unwrap_or_default()
}

/// What is printed of a value: a binary one is cut at its first NUL.
fn text(table: &Table, row: usize, column: usize) -> &[u8] {
    before_nul(value(table, row, column))
}

fn per_column<T>(table: &Table, item: impl FnMut(usize) -> T) -> io::Result<Vec<T>> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(table.column_count())
        .or(Err(ErrorKind::OutOfMemory))?;
    items.extend((0..table.column_count()).map(item));
    Ok(items)
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn put(out: &mut dyn Write, pieces: &[&[u8]]) -> io::Result<()> {
    pieces.iter().try_for_each(|piece| out.write_all(piece))
}

fn repeat(out: &mut dyn Write, byte: u8, count: usize) -> io::Result<()> {
    // `io::copy` would put a buffer of 8 kB on the stack.
    let run = [byte; 64];
    (0..count / run.len()).try_for_each(|_| out.write_all(&run))?;
    out.write_all(run.split_at(count % run.len()).0)
}

fn put_left_aligned(out: &mut dyn Write, text: &[u8], width: usize) -> io::Result<()> {
    out.write_all(text)?;
    repeat(out, b' ', width.saturating_sub(text.len()))
}

fn put_right_aligned(out: &mut dyn Write, text: &[u8], width: usize) -> io::Result<()> {
    repeat(out, b' ', width.saturating_sub(text.len()))?;
    out.write_all(text)
}
