//! The layouts of `PQdisplayTuples` and `PQprintTuples`.

use std::io::{self, Write};

use super::{Table, name, per_column, plural, put, put_left_aligned, repeat, text, value};

/// `PQdisplayTuples`: a separator after every value.
pub(crate) struct Separated<'a> {
    pub(crate) separator: &'a [u8],
    pub(crate) aligned: bool,
    pub(crate) header: bool,
    pub(crate) footer: bool,
}

impl Separated<'_> {
    pub(crate) fn write(&self, out: &mut dyn Write, table: &Table) -> io::Result<()> {
        let rows = table.row_count();
        let widths = per_column(table, |column| self.width(table, column))?;
        if self.header {
            self.line(out, &widths, |column| name(table, column))?;
            for &width in &widths {
                repeat(out, b'-', width)?;
                out.write_all(self.separator)?;
            }
            writeln!(out)?;
        }
        for row in 0..rows {
            self.line(out, &widths, |column| text(table, row, column))?;
        }
        if self.footer {
            writeln!(out, "\nQuery returned {rows} row{}.", plural(rows))?;
        }
        out.flush()
    }

    fn width(&self, table: &Table, column: usize) -> usize {
        if !self.aligned {
            return 0;
        }
        let lengths = (0..table.row_count()).map(|row| value(table, row, column).len());
        lengths.fold(name(table, column).len(), usize::max) + 1
    }

    fn line<'t>(
        &self,
        out: &mut dyn Write,
        widths: &[usize],
        cell: impl Fn(usize) -> &'t [u8],
    ) -> io::Result<()> {
        for (column, &width) in widths.iter().enumerate() {
            put_left_aligned(out, cell(column), width)?;
            out.write_all(self.separator)?;
        }
        writeln!(out)
    }
}

/// `PQprintTuples`: columns of one width, between bars and rules.
pub(crate) struct Boxed {
    pub(crate) header: bool,
    pub(crate) borders: bool,
    pub(crate) width: usize,
}

impl Boxed {
    /// A rule is this long for each column, whatever their width.
    const RULE: &[u8] = b"--------------";

    pub(crate) fn write(&self, out: &mut dyn Write, table: &Table) -> io::Result<()> {
        let columns = table.column_count();
        if columns == 0 {
            return Ok(());
        }
        self.rule(out, columns)?;
        if self.header {
            self.line(out, columns, |column| name(table, column))?;
        }
        (0..table.row_count())
            .try_for_each(|row| self.line(out, columns, |column| text(table, row, column)))
    }

    fn line<'t>(
        &self,
        out: &mut dyn Write,
        columns: usize,
        cell: impl Fn(usize) -> &'t [u8],
    ) -> io::Result<()> {
        let bar: &[u8] = if self.borders { b"|" } else { b"" };
        for column in 0..columns {
            put(out, &[bar, b" "])?;
            put_left_aligned(out, cell(column), self.width)?;
        }
        put(out, &[bar, b"\n"])?;
        self.rule(out, columns)
    }

    fn rule(&self, out: &mut dyn Write, columns: usize) -> io::Result<()> {
        if self.borders {
            (0..columns).try_for_each(|_| out.write_all(Self::RULE))?;
            writeln!(out)?;
        }
        Ok(())
    }
}
