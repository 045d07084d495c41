//! Follows the messages on the wire, to know whether the server owes a reply.
//!
//! The session cannot say. It queues a command before that is written, and parses a reply only when
//! the application asks for it.

use std::collections::VecDeque;

use super::backend::tag;

/// An idle connection keeps room for this many requests.
const IDLE_CAPACITY: usize = 4096;

/// The type bytes of the client's messages.
pub(crate) mod request {
    pub(crate) const BIND: u8 = b'B';
    pub(crate) const CLOSE: u8 = b'C';
    pub(crate) const COPY_DONE: u8 = b'c';
    pub(crate) const COPY_FAIL: u8 = b'f';
    pub(crate) const DESCRIBE: u8 = b'D';
    pub(crate) const EXECUTE: u8 = b'E';
    pub(crate) const FLUSH: u8 = b'H';
    pub(crate) const FUNCTION_CALL: u8 = b'F';
    pub(crate) const PARSE: u8 = b'P';
    pub(crate) const QUERY: u8 = b'Q';
    pub(crate) const SYNC: u8 = b'S';
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Commands,
    /// After an error in an extended query, the server ignores everything up to a Sync.
    Skipping,
    /// The server waits for the client's rows, and ignores Sync and Flush.
    CopyIn,
    /// Either side may be silent for any time.
    Replication,
}

#[derive(Debug, Default)]
pub(crate) struct Exchange {
    /// The types of the requests that have yet to be answered, oldest first.
    unanswered: VecDeque<u8>,
    /// How many of those the server must answer now. It may hold back the replies to the others
    /// until a Sync or a Flush.
    due: usize,
    answered: u64,
    mode: Mode,
}

impl Exchange {
    pub(crate) fn is_reply_due(&self) -> bool {
        self.due > 0 && self.mode == Mode::Commands
    }

    /// How many requests have been answered. Requests are numbered from 0, so this is also the number
    /// of the one that the next reply belongs to.
    pub(crate) fn answered(&self) -> u64 {
        self.answered
    }

    /// How many requests have been answered or are to be.
    pub(crate) fn expected(&self) -> u64 {
        self.answered + self.unanswered.len() as u64
    }

    pub(crate) fn is_replicating(&self) -> bool {
        self.mode == Mode::Replication
    }

    /// The whole of a message of this type has been written.
    pub(crate) fn on_sent(&mut self, kind: u8) {
        use request::*;
        match (self.mode, kind) {
            (Mode::CopyIn, COPY_DONE | COPY_FAIL) => self.mode = Mode::Commands,
            (Mode::Commands | Mode::Skipping, SYNC) | (Mode::Commands, QUERY | FUNCTION_CALL) => {
                self.mode = Mode::Commands;
                self.expect_answer(kind);
                self.due = self.unanswered.len();
            }
            (Mode::Commands, FLUSH) => self.due = self.unanswered.len(),
            (Mode::Commands, PARSE | BIND | DESCRIBE | EXECUTE | CLOSE) => self.expect_answer(kind),
            _ => {}
        }
    }

    /// Without memory the request is left out. That errs towards nothing being due.
    fn expect_answer(&mut self, kind: u8) {
        if self.unanswered.try_reserve(1).is_ok() {
            self.unanswered.push_back(kind);
        }
    }

    /// The whole of a message of this type has been read.
    pub(crate) fn on_received(&mut self, reply: u8) {
        use request::*;
        let Some(&oldest) = self.unanswered.front() else {
            return;
        };
        match (oldest, reply) {
            (_, tag::READY_FOR_QUERY) => {
                let ended = self.unanswered.iter().position(|&kind| ends_ready(kind));
                self.answer(ended.map_or(0, |index| index + 1));
            }
            (_, tag::ERROR_RESPONSE) if ends_ready(oldest) => self.mode = Mode::Commands,
            (_, tag::ERROR_RESPONSE) => self.skip_to_sync(),
            (_, tag::COPY_IN_RESPONSE) => {
                let expected = self.expected();
                self.unanswered.retain(|&kind| kind != SYNC);
                self.answered += expected - self.expected();
                self.due = self.unanswered.len().min(1);
                self.mode = Mode::CopyIn;
            }
            (_, tag::COPY_BOTH_RESPONSE) => self.mode = Mode::Replication,
            (PARSE, tag::PARSE_COMPLETE)
            | (BIND, tag::BIND_COMPLETE)
            | (DESCRIBE, tag::ROW_DESCRIPTION | tag::NO_DATA)
            | (EXECUTE, tag::COMMAND_COMPLETE | tag::EMPTY_QUERY_RESPONSE)
            | (CLOSE, tag::CLOSE_COMPLETE) => self.answer(1),
            _ => {}
        }
    }

    fn skip_to_sync(&mut self) {
        let sync = (self.unanswered.iter()).position(|&kind| kind == request::SYNC);
        self.answer(sync.unwrap_or(self.unanswered.len()));
        if sync.is_none() {
            self.mode = Mode::Skipping;
        }
    }

    fn answer(&mut self, count: usize) {
        self.unanswered.drain(..count);
        self.answered += count as u64;
        self.due = self.due.saturating_sub(count);
        self.mode = Mode::Commands;
        if self.unanswered.is_empty() && self.unanswered.capacity() > IDLE_CAPACITY {
            self.unanswered = VecDeque::new();
        }
    }
}

/// Whether the reply to this request ends with ReadyForQuery, even after an error.
fn ends_ready(kind: u8) -> bool {
    matches!(
        kind,
        request::QUERY | request::FUNCTION_CALL | request::SYNC
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a script, `>` and `<` begin the client's and the server's messages. `!` asserts that a
    /// reply is due, and `.` that none is.
    fn play(script: &str) {
        let mut exchange = Exchange::default();
        for (index, word) in script.split(' ').enumerate() {
            match word.as_bytes() {
                [b'>', kinds @ ..] => kinds.iter().for_each(|&kind| exchange.on_sent(kind)),
                [b'<', tags @ ..] => tags.iter().for_each(|&tag| exchange.on_received(tag)),
                _ => assert_eq!(
                    exchange.is_reply_due(),
                    word == "!",
                    "{script}: word {index}"
                ),
            }
        }
        assert!(exchange.unanswered.is_empty(), "{script}");
    }

    #[test]
    fn a_reply_is_due_until_its_last_message() {
        play(". <AN . >Q ! <TDC ! <E ! <Z . <E .");
        play(">PBDES ! <12TDC ! <Z . >F ! <V ! <Z . >DS <tn ! <Z .");
    }

    #[test]
    fn a_pipeline_is_due_only_up_to_its_last_sync_or_flush() {
        play(">PBDE . >H ! >BDEC <12TD ! <C . >S ! <2nI3 ! <Z . >H .");
        play(">BDE <2TDC . >H . >S ! >S <Z ! <Z .");
    }

    #[test]
    fn skipped_commands_are_not_due() {
        play(">PBDEBDEH ! <1E . >BDEH . >Q . >S ! <Z .");
        play(">PBDEQ <E . >S ! <Z .");
        play(">BDEBDESBDEH <E ! <Z ! <2nC .");
        play(">BDES <2nCE ! <Z .");
    }

    #[test]
    fn a_copy_is_not_due_while_the_client_has_rows_to_send() {
        play(">Q ! <G . >dd . >c ! <CG . >f ! <EZ .");
        play(">PBDES ! <12nG . >dH . >c ! >S <C ! <Z .");
        play(">Q <G >d <E ! <Z . >dc .");
        play(">PBDES <12nG >d <E . >dc . >S ! <Z .");
        play(">Q <Hdd ! <cC ! <Z .");
    }

    #[test]
    fn a_copy_that_fails_before_it_reads_the_sync_leaves_nothing_due() {
        play(">PBDES <12nGEZ . >cS ! <Z . >Q ! <CZ .");
        play(">PBDES <12nG >cS <EZ . <Z . >Q ! <CZ .");
    }

    #[test]
    fn a_replication_stream_is_never_due() {
        play(">Q ! <W . >d <d . >c . <cCZ . >Q ! <CZ .");
    }
}
