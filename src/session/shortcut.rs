//! A short path for the messages of an ordinary, sound reply, which are most of all that arrive.
//! It declines any other, and leaves that to [`super::replies`], which knows every case.

use super::{CommandKind, Session};
use crate::protocol::backend::{split_short, tag};
use crate::protocol::reader::Reader;
use crate::result::Upcoming;
use crate::transport::Inbox;

impl Session {
    /// Says whether it got as far as a message that has to wait, so that parsing is done.
    #[inline(always)]
    pub fn take_usual_messages(&mut self, inbox: &mut Inbox) -> bool {
        if self.trace.is_some() {
            return false;
        }
        let all = inbox.buffered_messages();
        let mut rest = all;
        self.has_held_back = loop {
            match split_short(rest) {
                Some((tag, ..)) if !self.is_busy() => break self.holds_back(tag),
                Some((tag, body, after)) if self.take_usual(tag, body, after).is_some() => {
                    rest = after
                }
                _ => break false,
            }
        };
        inbox.advance(all.len() - rest.len());
        self.has_held_back
    }

    /// `None` declines. Whatever it has done by then, [`super::replies`] does again or discards.
    #[inline(always)]
    fn take_usual(&mut self, tag: u8, body: &[u8], after: &[u8]) -> Option<()> {
        let is_query = || {
            matches!(
                self.queue.front(),
                Some(CommandKind::Simple | CommandKind::Extended)
            )
        };
        if tag == tag::DATA_ROW {
            return self.take_row(body, after);
        }
        match (tag, body) {
            (tag::ROW_DESCRIPTION, _) if is_query() => {
                self.assembly.start_rows(body, self.server.encoding)
            }
            (tag::COMMAND_COMPLETE, _) => {
                let mut message = Reader::new(body);
                let command_tag = message.last_c_str().ok()?;
                message.finish().ok()?;
                self.complete_command(command_tag);
                Some(())
            }
            (tag::READY_FOR_QUERY, [_]) => self.on_ready_for_query(&mut Reader::new(body)).ok(),
            (tag::BIND_COMPLETE, []) => Some(()),
            (tag::PARSE_COMPLETE | tag::NO_DATA, []) if is_query() => Some(()),
            _ => None,
        }
    }

    #[inline(always)]
    fn take_row(&mut self, body: &[u8], messages: &[u8]) -> Option<()> {
        if !self.assembly.expects_rows() {
            return None;
        }
        let mut row = Reader::new(body);
        let added = self.assembly.add_row(
            body,
            #[inline(always)]
            |table, most_rows| {
                table.push_row(
                    &mut row,
                    Upcoming {
                        messages,
                        most_rows,
                    },
                )
            },
        );
        let ends_chunk = added.ok()?;
        row.finish().ok()?;
        self.after_row(Ok(ends_chunk));
        Some(())
    }
}
