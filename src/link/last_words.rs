//! The server sends a fatal error before it hangs up. Where the caller would not see that error, the
//! report of the lost connection repeats it.

use super::Link;
use crate::protocol::backend::Message;
use crate::protocol::reader::Reader;
use crate::result::{QueryResult, Report};
use crate::session::{LastWords, Reply};
use crate::sys::search::contains;
use crate::text::message::{Text, try_format};

impl Link {
    /// `PQexec` returns only its last result, so it may be about to drop this one.
    #[cold]
    pub(crate) fn keep_last_words(&mut self, error: &QueryResult) {
        self.session.server.last_words = error.report().and_then(LastWords::of);
    }

    /// Follows the line that says that the connection is lost.
    pub(super) fn log_last_words(&mut self) {
        let unparsed = self.channel.inbox.unparsed();
        if let Some(error) = Message::all(unparsed).find(|&message| Report::is_fatal(message)) {
            let report = Report::parse(&mut Reader::new(error.body));
            self.session.server.last_words = report.ok().as_ref().and_then(LastWords::of);
        }
        let log = self.session.errors.text();
        let is_new = |words: &mut Box<LastWords>| !contains(log, words.text());
        if let Some(words) = self.session.server.last_words.take_if(is_new) {
            self.fail(words);
        }
    }

    /// For last words that the error log has already, but ahead of what this result carries.
    pub(super) fn add_last_words(&mut self, reply: &mut Reply) {
        if let Reply::WithoutEvents(Ok(result)) = reply
            && let Some(words) = self.session.server.last_words.take()
            && let Ok(message) =
                try_format(format_args!("{}{words}\n", Text::from(result.message())))
        {
            result.edit().set_message(&message);
        }
    }
}
