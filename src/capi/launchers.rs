//! How `oxipq-run` and the wheel ask about the settings. The exports must stay stock's, so a
//! request is a name that is given to `PQparameterStatus` with no connection.
//!
//! | Request | Answer |
//! |---|---|
//! | `oxipq_settings PROGRAM` | `0` and the settings, or `1` and the settings and their mistakes |
//! | `oxipq_disabled PROGRAM` | `0` or `1`; without a program, for this process |
//!
//! Either may be `2` and an error. The digit has a line to itself. The caller frees the answer with `PQfreemem`.

use std::ffi::{CStr, c_char};

use super::boundary::malloc_message;
use crate::conninfo::{self, Report};
use crate::sys::environment;
use crate::text::message::Text;

#[cold]
pub(super) fn answer(request: &CStr) -> Option<*mut c_char> {
    let mut words = request.to_bytes().splitn(2, |&byte| byte == b' ');
    let (question, program) = (words.next()?, words.next().filter(|name| !name.is_empty()));
    let answer = match question {
        b"oxipq_settings" => Report::new(program).map(|report| {
            let status = u8::from(!report.mistakes.is_empty());
            let (settings, mistakes) = (Text::from(report.settings), Text::from(report.mistakes));
            malloc_message(format_args!("{status}{settings}{mistakes}"))
        }),
        b"oxipq_disabled" => conninfo::is_disabled(program.or(environment::program_name()))
            .map(|is_disabled| malloc_message(u8::from(is_disabled))),
        _ => return None,
    };
    Some(answer.unwrap_or_else(|error| malloc_message(format_args!("2\n{error}"))))
}
