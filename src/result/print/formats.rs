//! The layouts of `PQprint`: a grid or a record for each row, as text or as HTML.

use std::io::{self, Write};
use std::ops::Range;

use super::{
    Table, name, per_column, plural, put, put_left_aligned, put_right_aligned, repeat, text, value,
};
use crate::sys::stdio::Screen;

/// `PQprintOpt`.
pub(crate) struct Options<'a> {
    pub(crate) header: bool,
    pub(crate) aligned: bool,
    /// A frame around the grid and a rule under each row.
    pub(crate) framed: bool,
    pub(crate) html: bool,
    /// A record for each row.
    pub(crate) expanded: bool,
    pub(crate) separator: &'a [u8],
    pub(crate) table_attributes: &'a [u8],
    pub(crate) caption: Option<&'a [u8]>,
}

pub(crate) struct Printout<'a> {
    table: &'a Table,
    options: Options<'a>,
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    index: usize,
    label: &'a [u8],
    width: usize,
    /// From this row on, the column is known not to hold numbers.
    first_non_numeric_row: Option<usize>,
}

impl Column<'_> {
    /// The column's HTML alignment, judged by the rows before `end`.
    fn alignment(&self, end: usize) -> &'static [u8] {
        match self.first_non_numeric_row {
            Some(row) if row < end => b"left",
            _ => b"right",
        }
    }
}

impl<'a> Printout<'a> {
    /// `labels` replace the names of the first columns, unless they are empty.
    pub(crate) fn new(
        table: &'a Table,
        options: Options<'a>,
        labels: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<Self> {
        let mut labels = labels.fuse();
        let columns = per_column(table, |index| {
            let label = labels.next().filter(|label| !label.is_empty());
            let label = label.unwrap_or_else(|| name(table, index));
            let mut filled =
                (0..table.row_count()).filter(|&row| !text(table, row, index).is_empty());
            let lengths = filled.clone().map(|row| value(table, row, index).len());
            Column {
                index,
                label,
                width: lengths.fold(label.len(), usize::max),
                first_non_numeric_row: filled
                    .find(|&row| options.aligned && !looks_numeric(text(table, row, index))),
            }
        })?;
        Ok(Self {
            table,
            options,
            columns,
        })
    }

    /// Estimates whether the output is too large for the screen, and so needs a pager.
    pub(crate) fn overflows(&self, screen: Screen) -> bool {
        let options = &self.options;
        let rows = self.table.row_count();
        let lines = if options.expanded {
            rows * (self.columns.len() + 1)
        } else {
            let padded = |column: &Column| column.label.len() + 2 * options.separator.len();
            let width = 1 + self.columns.iter().map(padded).sum::<usize>();
            let heading = 2 * usize::from(options.header);
            let rows_and_rules = rows * (1 + usize::from(options.framed)) + heading;
            let lines = rows_and_rules.saturating_mul(width / screen.columns + 1);
            lines.saturating_add(heading)
        };
        !options.html && lines >= screen.rows
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = &self.options;
        match (options.html, options.expanded) {
            (true, true) => self.html_records(out),
            (true, false) => self.html_grid(out),
            (false, true) => self.records(out),
            (false, false) if options.aligned => self.grid(out),
            (false, false) => self.unaligned(out),
        }?;
        if options.header && !options.html {
            let rows = self.table.row_count();
            writeln!(out, "({rows} row{})\n", plural(rows))?;
        }
        Ok(())
    }

    fn unaligned(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.options.header {
            for column in &self.columns {
                put(out, &[column.label, self.after(column)])?;
            }
            for column in &self.columns {
                repeat(out, b'-', column.label.len())?;
                if !self.is_last(column) {
                    repeat(out, b'-', self.options.separator.len())?;
                }
            }
            writeln!(out)?;
        }
        for row in self.rows() {
            for (column, text) in self.cells(row) {
                put(out, &[text, self.after(column)])?;
            }
        }
        Ok(())
    }

    fn grid(&self, out: &mut dyn Write) -> io::Result<()> {
        let Options { header, framed, .. } = self.options;
        if header {
            if framed {
                self.rule(out)?;
            }
            self.grid_line(out, |column| name(self.table, column))?;
            self.rule(out)?;
        }
        for row in self.rows() {
            self.grid_line(out, |column| text(self.table, row, column))?;
            match (framed, header) {
                (true, true) => self.rule(out)?,
                // Stock prints its rule even when it has made none.
                (true, false) => writeln!(out, "(null)")?,
                (false, _) => {}
            }
        }
        Ok(())
    }

    fn grid_line(&self, out: &mut dyn Write, cell: impl Fn(usize) -> &'a [u8]) -> io::Result<()> {
        let options = &self.options;
        let margin: &[u8] = if options.framed { b" " } else { b"" };
        for column in &self.columns {
            // The header shows the real name and makes room for it, though the rules do not.
            let width = column.width.max(if options.header {
                name(self.table, column.index).len()
            } else {
                0
            });
            let is_divided = options.framed || column.index > 0;
            put(
                out,
                &[if is_divided { options.separator } else { b"" }, margin],
            )?;
            match column.first_non_numeric_row {
                Some(_) => put_left_aligned(out, cell(column.index), width)?,
                None => put_right_aligned(out, cell(column.index), width)?,
            }
            out.write_all(margin)?;
        }
        put(out, &[self.frame_edge(), b"\n"])
    }

    fn rule(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = &self.options;
        for column in &self.columns {
            if options.framed || column.index > 0 {
                repeat(out, b'+', options.separator.len())?;
            }
            repeat(out, b'-', column.width + 2 * usize::from(options.framed))?;
        }
        repeat(out, b'+', self.frame_edge().len())?;
        writeln!(out)
    }

    fn records(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = &self.options;
        let longest = self.columns.iter().map(|column| column.label.len()).max();
        let (width, margin): (_, &[u8]) = if options.aligned {
            (longest.unwrap_or(0), b" ")
        } else {
            (0, b"")
        };
        let field = |out: &mut dyn Write, label: &[u8], text: &[u8]| {
            put_left_aligned(out, label, width)?;
            put(out, &[options.separator, margin, text, b"\n"])
        };
        if options.header {
            field(out, b"Field", b"Value")?;
        }
        for row in self.rows() {
            writeln!(out, "-- RECORD {row} --")?;
            for (column, text) in self.cells(row).filter(|(_, text)| !text.is_empty()) {
                field(out, column.label, text)?;
            }
        }
        Ok(())
    }

    fn html_grid(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.table.row_count();
        if !self.options.aligned {
            // Stock prints the separators of empty values before the table.
            let cells = self.rows().flat_map(|row| self.cells(row));
            for (column, _) in cells.filter(|(_, text)| text.is_empty()) {
                out.write_all(self.after(column))?;
            }
        }
        put(out, &[b"<table ", self.options.table_attributes, b">"])?;
        if self.options.header {
            out.write_all(b"<caption align=\"top\">")?;
            self.caption(out, "Retrieved")?;
            put(out, &[b"</caption>\n<tr>", self.frame_edge()])?;
            for column in &self.columns {
                put(out, &[b"<th align=\"", column.alignment(rows), b"\">"])?;
                put(out, &[column.label, b"</th>"])?;
            }
            writeln!(out, "</tr>")?;
        }
        for row in self.rows() {
            out.write_all(b"<tr>")?;
            for (column, text) in self.cells(row) {
                html_cell(out, column.alignment(rows), text)?;
            }
            writeln!(out, "</tr>")?;
        }
        writeln!(out, "</table>")
    }

    fn html_records(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"<center><h2>")?;
        self.caption(out, "Query retrieved")?;
        writeln!(out, "</h2></center>")?;
        for row in self.rows() {
            put(out, &[b"<table ", self.options.table_attributes])?;
            writeln!(out, "><caption align=\"top\">{row}</caption>")?;
            for (column, text) in self.cells(row).filter(|(_, text)| !text.is_empty()) {
                out.write_all(b"<tr><td align=\"left\"><b>")?;
                put(out, &[column.label, b"</b></td>"])?;
                html_cell(out, column.alignment(row + 1), text)?;
                writeln!(out, "</tr>")?;
            }
            writeln!(out, "</table>")?;
        }
        Ok(())
    }

    fn caption(&self, out: &mut dyn Write, verb: &str) -> io::Result<()> {
        let (rows, fields) = (self.table.row_count(), self.columns.len());
        match self.options.caption {
            Some(caption) => out.write_all(caption),
            None => write!(out, "{verb} {rows} rows * {fields} fields"),
        }
    }

    fn rows(&self) -> Range<usize> {
        0..self.table.row_count()
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = (&Column<'a>, &'a [u8])> {
        self.columns
            .iter()
            .map(move |column| (column, text(self.table, row, column.index)))
    }

    fn is_last(&self, column: &Column) -> bool {
        column.index + 1 == self.columns.len()
    }

    /// What follows an unaligned value.
    fn after(&self, column: &Column) -> &'a [u8] {
        if self.is_last(column) {
            b"\n"
        } else {
            self.options.separator
        }
    }

    fn frame_edge(&self) -> &'a [u8] {
        if self.options.framed {
            self.options.separator
        } else {
            b""
        }
    }
}

fn html_cell(out: &mut dyn Write, alignment: &[u8], text: &[u8]) -> io::Result<()> {
    put(out, &[b"<td align=\"", alignment, b"\">", text, b"</td>"])
}

fn looks_numeric(text: &[u8]) -> bool {
    !matches!(text, [b'e' | b'E', ..])
        && text.last().is_some_and(u8::is_ascii_digit)
        && text
            .iter()
            .all(|byte| byte.is_ascii_digit() || b".eE -".contains(byte))
}
