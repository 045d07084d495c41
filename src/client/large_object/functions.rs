//! The server's large-object functions, whose ids are looked up once for each connection.

use std::ffi::CStr;

use super::LargeObjectError;
use crate::client::Handle;
use crate::client::query::execute_simple;
use crate::protocol::Oid;
use crate::result::{Status, Table};
use crate::session::Logged;

#[derive(Clone, Copy)]
pub(super) enum Function {
    Open,
    Close,
    CreateAny,
    Create,
    Unlink,
    Seek,
    Seek64,
    Tell,
    Tell64,
    Truncate,
    Truncate64,
    Read,
    Write,
}

/// In the order of [`Function`].
const NAMES: [&str; 13] = [
    "lo_open",
    "lo_close",
    "lo_creat",
    "lo_create",
    "lo_unlink",
    "lo_lseek",
    "lo_lseek64",
    "lo_tell",
    "lo_tell64",
    "lo_truncate",
    "lo_truncate64",
    "loread",
    "lowrite",
];

type FunctionIds = [Option<Oid>; NAMES.len()];

impl Function {
    pub(crate) fn id(self, conn: &mut impl Handle) -> Result<Oid, Logged> {
        let ids = match conn.link().server().large_object_functions {
            Some(ids) => ids,
            None => look_up(conn)?,
        };
        #[expect(clippy::indexing_slicing, reason = "there is a name for each function")]
        let (id, name) = (ids[self as usize], NAMES[self as usize]);
        id.ok_or_else(|| conn.link().fail(LargeObjectError::MissingFunction(name)))
    }
}

/// The text is the same as stock's, since it shows in traces and in the server's log.
const QUERY: &CStr = c"select proname, oid from pg_catalog.pg_proc where proname in ('lo_open', \
    'lo_close', 'lo_creat', 'lo_create', 'lo_unlink', 'lo_lseek', 'lo_lseek64', 'lo_tell', \
    'lo_tell64', 'lo_truncate', 'lo_truncate64', 'loread', 'lowrite') and pronamespace = \
    (select oid from pg_catalog.pg_namespace where nspname = 'pg_catalog')";

fn look_up(conn: &mut impl Handle) -> Result<FunctionIds, Logged> {
    let result = execute_simple(conn, QUERY).ok_or_else(|| conn.link().earlier_failure())?;
    if result.status != Status::TUPLES_OK {
        return Err(conn.link().fail(LargeObjectError::Lookup));
    }
    let ids = NAMES.map(|name| find_id(&result.table, name));
    conn.link().cache_large_object_functions(ids);
    Ok(ids)
}

fn find_id(table: &Table, name: &str) -> Option<Oid> {
    let text = |row, column| str::from_utf8(table.cell(row, column)?.bytes()?).ok();
    let row = (0..table.row_count()).find(|&row| text(row, 0) == Some(name))?;
    text(row, 1)?.parse().ok()
}
