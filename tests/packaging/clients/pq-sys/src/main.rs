//! Connects to `TEST_CONNINFO`, and says whether that is encrypted.

use std::env;
use std::ffi::CString;

use pq_sys::{ConnStatusType, PQconnectdb, PQfinish, PQlibVersion, PQsslInUse, PQstatus};

fn main() {
    let conninfo = CString::new(env::var("TEST_CONNINFO").unwrap()).unwrap();
    // SAFETY: the string outlives the call, and the connection is not used after PQfinish.
    let (version, encrypted) = unsafe {
        let conn = PQconnectdb(conninfo.as_ptr());
        assert_eq!(PQstatus(conn), ConnStatusType::CONNECTION_OK);
        let facts = (PQlibVersion(), PQsslInUse(conn) == 1);
        PQfinish(conn);
        facts
    };
    let how = if encrypted {
        "encrypted"
    } else {
        "in the clear"
    };
    println!("libpq {}.{}, {how}", version / 10000, version % 10000);
}
