//! Printing a whole result to a C stream.

use std::ffi::{CStr, c_char, c_int};
use std::io::{self, ErrorKind};

use libc::FILE;

use super::boundary::{c_str, entry};
use super::result::{PGresult, read_result};
use crate::result::print::{Boxed, Options, Printout, Separated};
use crate::result::{OUT_OF_MEMORY, Table};
use crate::sys::stdio;
use crate::sys::stdio::{CFile, Pager};

/// A flag: 0 or 1.
pub type pqbool = c_char;

/// How PQprint() lays a result out.
#[repr(C)]
pub struct _PQprintOpt {
    /// Show the column names and the number of rows.
    pub header: pqbool,
    /// Pad the values to line up.
    pub align: pqbool,
    /// Draw a frame, and a rule under each row.
    pub standard: pqbool,
    /// Write HTML tables. The values are not escaped.
    pub html3: pqbool,
    /// Give each value a line of its own.
    pub expanded: pqbool,
    /// Send long output for a terminal through the command in PAGER.
    pub pager: pqbool,
    /// What stands between columns.
    pub fieldSep: *mut c_char,
    /// Attributes for HTML's table element, or NULL.
    pub tableOpt: *mut c_char,
    /// The HTML caption, or NULL.
    pub caption: *mut c_char,
    /// Names to show for the first columns, ending in NULL; or NULL.
    pub fieldName: *mut *mut c_char,
}

pub type PQprintOpt = _PQprintOpt;

/// Prints a result to `fout`, or to stdout if that is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQprint(
    fout: *mut FILE,
    res: *const PGresult,
    po: *const PQprintOpt,
) {
    let print = |mut file: CFile, table: &Table| {
        // SAFETY: `po` is NULL or points to print options.
        let Some(po) = unsafe { po.as_ref() }.filter(|_| table.column_count() > 0) else {
            return Ok(());
        };
        // SAFETY: the pointers in `po` are NULL, C strings, or a list of them that ends in NULL.
        let printout = unsafe { lay_out(table, po) }?;
        let is_too_long = po.pager != 0
            && file
                .screen()
                .is_some_and(|screen| printout.overflows(screen));
        match is_too_long.then(Pager::start).flatten() {
            Some(mut pager) => printout.write(pager.input()),
            None => printout.write(&mut file),
        }
    };
    // SAFETY: `res` is NULL or a live result, and `fout` is NULL or an open stream.
    unsafe {
        read_result(res, (), |result| {
            print_to(fout, |file| print(file, &result.table))
        })
    }
}

/// Prints a result to `fp`, or to stdout if that is NULL, with `fieldSep` (a space if NULL) after
/// each value. Unless `quiet`, the number of rows follows.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdisplayTuples(
    res: *const PGresult,
    fp: *mut FILE,
    fillAlign: c_int,
    fieldSep: *const c_char,
    printHeader: c_int,
    quiet: c_int,
) {
    // SAFETY: `res` is NULL or live, `fp` is NULL or open, and `fieldSep` is NULL or a C string.
    entry(|| unsafe {
        let layout = Separated {
            separator: c_str(fieldSep).unwrap_or(c" ").to_bytes(),
            aligned: fillAlign != 0,
            header: printHeader != 0,
            footer: quiet == 0,
        };
        let empty = PGresult::out_of_memory();
        print_to(fp, |mut file| {
            layout.write(&mut file, &res.as_ref().unwrap_or(&empty).table)
        });
    });
}

/// Prints a result to `fout` in columns of at least `colWidth`, with borders unless `TerseOutput`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQprintTuples(
    res: *const PGresult,
    fout: *mut FILE,
    PrintAttNames: c_int,
    TerseOutput: c_int,
    colWidth: c_int,
) {
    let layout = Boxed {
        header: PrintAttNames != 0,
        borders: TerseOutput == 0,
        width: colWidth.try_into().unwrap_or(0),
    };
    // SAFETY: `res` is NULL or a live result, and `fout` is NULL or an open stream.
    unsafe {
        read_result(res, (), |result| {
            print_to(fout, |mut file| layout.write(&mut file, &result.table))
        })
    }
}

/// Reports a lack of memory on stderr. A failed write shows in the stream's own error flag.
///
/// # Safety
/// `file` is NULL or open.
unsafe fn print_to(file: *mut FILE, print: impl FnOnce(CFile) -> io::Result<()>) {
    // SAFETY: `file` is NULL or open, and `print` does not keep it.
    let file = unsafe { CFile::new_or_stdout(file) };
    if file
        .is_some_and(|file| print(file).is_err_and(|error| error.kind() == ErrorKind::OutOfMemory))
    {
        stdio::warn(OUT_OF_MEMORY.to_bytes());
    }
}

/// # Safety
/// Each string in `po` is NULL or a C string, and `fieldName` is NULL or a list that ends in NULL.
unsafe fn lay_out<'a>(table: &'a Table, po: &'a PQprintOpt) -> io::Result<Printout<'a>> {
    // SAFETY: each string in `po` is NULL or a C string that lives as long as `po`.
    let text = |text: *mut c_char| unsafe { c_str(text) }.map(CStr::to_bytes);
    let options = Options {
        header: po.header != 0,
        aligned: po.align != 0,
        framed: po.standard != 0,
        html: po.html3 != 0,
        expanded: po.expanded != 0,
        separator: text(po.fieldSep).unwrap_or_default(),
        table_attributes: text(po.tableOpt).unwrap_or_default(),
        caption: text(po.caption),
    };
    let labels = (0..).take_while(|_| !po.fieldName.is_null());
    // SAFETY: the list ends in NULL, and `Printout` reads no further than that.
    let labels = labels.map_while(|index| text(unsafe { po.fieldName.add(index).read() }));
    Printout::new(table, options, labels)
}
