//! Hashing a password on the client, so that the server never sees or logs it.

use std::ffi::{CStr, CString};

use zeroize::Zeroizing;

use super::Handle;
use super::query::execute_simple;
use crate::auth::{md5, scram};
use crate::result::Status;
use crate::session::{Logged, Server};
use crate::sys::memory::{OutOfMemory, try_c_string, try_concat, try_to_vec};
use crate::text::encoding::Encoding;
use crate::text::escape::{EscapeError, string};
use crate::text::message::Text;
use crate::text::number::leading_int;

const DEFAULT_ITERATIONS: u32 = 4096;
const LONGEST_ALGORITHM: usize = 50;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("unexpected shape of result set returned for SHOW")]
    Shape,
    #[error("\"password_encryption\" value too long")]
    AlgorithmTooLong,
    #[error("unrecognized password encryption algorithm \"{0}\"")]
    UnknownAlgorithm(Text),
    #[error("could not encrypt password: {0}")]
    Scram(#[from] scram::Error),
    #[error("could not encrypt password: {0}")]
    Md5(#[from] md5::Error),
    #[error("{0} is a null pointer")]
    Null(&'static str),
    #[error(transparent)]
    Escape(#[from] EscapeError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

#[derive(Clone, Copy)]
pub(crate) struct Credentials<'a> {
    pub(crate) user: Option<&'a CStr>,
    pub(crate) password: Option<&'a CStr>,
}

impl Credentials<'_> {
    fn user(&self) -> Result<&[u8], Error> {
        self.user
            .map(CStr::to_bytes)
            .ok_or(Error::Null("user name"))
    }

    fn verifier(&self, algorithm: &[u8], server: &Server) -> Result<Zeroizing<Vec<u8>>, Error> {
        let password = self.password.ok_or(Error::Null("password"))?.to_bytes();
        match algorithm {
            b"scram-sha-256" => Ok(scram::verifier(password, iterations(server))?.into()),
            // The setting was a Boolean before version 10.
            b"md5" | b"on" | b"off" => Ok(md5::verifier(password, self.user()?)?),
            _ => Err(Error::UnknownAlgorithm(algorithm.into())),
        }
    }

    fn alter_user(&self, verifier: &[u8], encoding: Encoding) -> Result<CString, Error> {
        let user = string::identifier(self.user()?, encoding)?;
        let verifier = string::literal(verifier, encoding)?;
        let user = user.strip_suffix(b"\0").unwrap_or(&user);
        let query = try_concat(&[b"ALTER USER ", user, b" PASSWORD ", &verifier])?;
        Ok(try_c_string(&query)?)
    }
}

fn iterations(server: &Server) -> u32 {
    let setting = server.parameter(c"scram_iterations");
    let count = setting.and_then(|text| leading_int(text.to_bytes()));
    let count = count.and_then(|(count, _)| count.try_into().ok());
    count.unwrap_or(DEFAULT_ITERATIONS)
}

/// `PQencryptPasswordConn`. Without an `algorithm`, the server is asked for its own.
pub(crate) fn encrypt(
    conn: &mut impl Handle,
    credentials: Credentials<'_>,
    algorithm: Option<&CStr>,
) -> Result<Zeroizing<Vec<u8>>, Logged> {
    conn.link().clear_errors();
    let algorithm = match algorithm {
        Some(name) => name.to_bytes(),
        None => &ask_for_algorithm(conn)?,
    };
    let link = conn.link();
    let verifier = credentials.verifier(algorithm, link.server());
    verifier.map_err(|error| link.fail(error))
}

fn ask_for_algorithm(conn: &mut impl Handle) -> Result<Vec<u8>, Logged> {
    let result = execute_simple(conn, c"show password_encryption");
    let Some(result) = result.filter(|result| result.status != Status::FATAL_ERROR) else {
        return Err(conn.link().earlier_failure());
    };
    let table = &result.table;
    let name = table.cell(0, 0).and_then(|cell| cell.bytes());
    match name.unwrap_or_default() {
        _ if (table.row_count(), table.column_count()) != (1, 1) => Err(Error::Shape),
        name if name.len() > LONGEST_ALGORITHM => Err(Error::AlgorithmTooLong),
        name => try_to_vec(name).map_err(Error::from),
    }
    .map_err(|error| conn.link().fail(error))
}

/// `PQchangePassword`.
pub(crate) fn change<H: Handle>(conn: &mut H, credentials: Credentials<'_>) -> Option<H::Result> {
    let verifier = encrypt(conn, credentials, None).ok()?;
    let link = conn.link();
    let query = credentials.alter_user(&verifier, link.server().encoding);
    let query = query.map_err(|error| link.fail(error)).ok()?;
    execute_simple(conn, &query)
}
