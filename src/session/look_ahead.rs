//! Finds out how far the replies have arrived. The parser cannot say, because it stops at each
//! result and runs only when the caller asks.

use super::queue::Pending;
use super::{CommandKind, CommandPhase, Pipeline, Session};
use crate::protocol::Turn;
use crate::protocol::backend::{HEADER_LEN, Message, skip_rows, tag};
use crate::protocol::inbox::Inbox;
use crate::result::Report;

/// A place in the inbox, and the entry of the queue that the next message belongs to. It passes
/// each message once, and none that the parser has reached first.
pub(crate) struct LookAhead {
    position: u64,
    /// [`Inbox::compactions`] when `position` was taken.
    compactions: u64,
    entry: u64,
    /// The server ignores everything up to a Sync.
    is_skipping: bool,
}

impl Session {
    /// Whether the last entry is a command of the caller's, outside a pipeline. No other follows
    /// before its reply has been read.
    pub(crate) fn is_command_alone(&self) -> bool {
        let last = self.queue.get(self.queue.end().wrapping_sub(1));
        self.pipeline == Pipeline::Off && !self.is_idle() && !last.is_some_and(Pending::is_hidden)
    }
}

impl LookAhead {
    /// The entries before this number have their whole replies.
    pub(crate) fn answered(&self) -> u64 {
        self.entry
    }

    /// `written` is [`Session::first_unflushed`] as of the last write that left nothing behind.
    pub(crate) fn turn(&mut self, session: &Session, inbox: &Inbox, written: u64) -> Turn {
        let parser = Self::at_parser(session, inbox);
        // Starting anew in an aborted pipeline would pass its skipped commands again and again.
        let is_ahead = self.position > parser.position
            || self.position == parser.position && self.is_skipping && parser.is_skipping;
        if !is_ahead || self.entry < parser.entry || self.compactions != parser.compactions {
            *self = parser;
        }
        let stopped = self.scan(session, inbox);
        if session.is_replicating() {
            return Turn::Nobody;
        }
        stopped.unwrap_or(match (self.entry < written, session.check_copy_in()) {
            (false, _) => Turn::Client,
            (true, Ok(())) => Turn::CopyIn,
            (true, Err(_)) => Turn::Server,
        })
    }

    pub(crate) fn at_parser(session: &Session, inbox: &Inbox) -> Self {
        let mut entry = session.queue.start();
        if session.pipeline != Pipeline::Off {
            entry += u64::from(session.phase == CommandPhase::Ready && session.ends_front());
        } else if !session.is_idle() && session.queue.first().is_none() {
            // The command has left the queue with its result, but ReadyForQuery is still to come.
            entry = entry.saturating_sub(1);
        }
        Self {
            position: inbox.start(),
            compactions: inbox.compactions(),
            entry,
            is_skipping: session.pipeline == Pipeline::Aborted,
        }
    }

    /// Goes on to the end of the input, or to a message that only the parser can deal with.
    fn scan(&mut self, session: &Session, inbox: &Inbox) -> Option<Turn> {
        let mut rest = inbox
            .unparsed()
            .get((self.position - inbox.start()) as usize..)?;
        loop {
            let entry = session.queue.get(self.entry);
            if entry.is_some_and(|entry| self.gets_no_reply(entry)) {
                self.entry += 1;
                continue;
            }
            let before = rest.len();
            rest = skip_rows(rest);
            self.position += (before - rest.len()) as u64;
            let message = Message::first(rest)?;
            match message.tag {
                tag::COPY_IN_RESPONSE => return Some(Turn::CopyIn),
                tag::COPY_BOTH_RESPONSE => return Some(Turn::Nobody),
                tag::ERROR_RESPONSE
                    if entry.is_some_and(|it| it.is_hidden() && !it.is_unwaited()) =>
                {
                    return Some(Turn::Client);
                }
                // It answers nothing: the server may have run the command or not.
                _ if Report::is_fatal(message) => return None,
                tag if self.entry < session.queue.end() => self.pass(tag, entry, session),
                _ => {}
            }
            rest = message.following;
            self.position += (HEADER_LEN + message.body.len()) as u64;
        }
    }

    fn gets_no_reply(&self, entry: Pending) -> bool {
        self.is_skipping && entry.kind != CommandKind::Sync
    }

    fn pass(&mut self, tag: u8, entry: Option<Pending>, session: &Session) {
        use CommandKind::{Close, Describe, Extended, Prepare, Sync};
        // Outside a pipeline, a Sync goes with each of the caller's commands.
        let is_alone = |entry: &Pending| session.pipeline != Pipeline::Off || entry.is_hidden();
        let kind = entry.filter(is_alone).map_or(Sync, |entry| entry.kind);
        match (kind, tag) {
            (_, tag::READY_FOR_QUERY) => self.is_skipping = false,
            (Sync, _) => return,
            (_, tag::ERROR_RESPONSE) => self.is_skipping = true,
            (Extended, tag::COMMAND_COMPLETE | tag::EMPTY_QUERY_RESPONSE)
            | (Prepare, tag::PARSE_COMPLETE)
            | (Describe, tag::ROW_DESCRIPTION | tag::NO_DATA)
            | (Close, tag::CLOSE_COMPLETE) => {}
            _ => return,
        }
        self.entry += 1;
    }
}
