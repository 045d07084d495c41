//! Finds out whether the peer passes messages on as they come, which the guard depends on. When in
//! doubt, the answer is no.

use std::ffi::CStr;

use crate::protocol::frontend::{
    BindPortal, Bodyless, Close, Execute, Parse, Query, Request, Sink, Target,
};
use crate::session::Server;

/// The server knows a portal by its first 63 bytes, so to it these are one name.
const NAME: &CStr = c"oxipq_probe____________________________________________________a";
const ALIAS: &CStr = c"oxipq_probe____________________________________________________b";

/// The types of the messages with which PostgreSQL answers the probe.
const REPLY: &[u8] = b"1232DCZ3IZZ";

/// Linux has no higher pid. PgBouncer makes up a random one.
const HIGHEST_PID: i32 = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in super::super) struct Peer {
    pub(super) verdict: Verdict,
    /// The start-up did not look like PgBouncer's.
    pub(super) is_direct: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Verdict {
    #[default]
    Off,
    Unprobed,
    /// The types of the messages that a safe peer has yet to send.
    Probing(&'static [u8]),
    Safe,
}

impl Peer {
    /// Judges by the start-up alone.
    pub(super) fn of(server: &Server) -> Self {
        let is_early = |name| server.was_reported_before(name, c"server_version");
        // Odyssey passes the probe, but hangs when the server skips a query. It reverses the
        // parameters or leaves this one out, as do the poolers' consoles and PostgreSQL before 14.
        let verdict = match is_early(c"in_hot_standby") {
            true => Verdict::Unprobed,
            false => Verdict::Off,
        };
        // PgBouncer reports the parameters that it tracks after all the others.
        let is_untouched = [c"client_encoding", c"DateStyle", c"TimeZone"]
            .into_iter()
            .any(is_early);
        Self {
            verdict,
            is_direct: is_untouched && (1..=HIGHEST_PID).contains(&server.process_id),
        }
    }

    pub(super) fn begin_probe(&mut self) {
        self.verdict = Verdict::Probing(REPLY);
    }

    /// Takes in one message of the probe's reply.
    pub(super) fn on_reply(&mut self, tag: u8) {
        self.verdict = match self.verdict {
            Verdict::Probing([last]) if *last == tag => Verdict::Safe,
            Verdict::Probing([next, rest @ ..]) if *next == tag => Verdict::Probing(rest),
            _ => Verdict::Off,
        };
    }
}

impl Server {
    /// Whether the start-up did not look like PgBouncer's.
    pub(crate) fn looks_direct(&self) -> bool {
        Peer::of(self).is_direct
    }
}

/// Changes nothing on any peer. Try any change to it behind Pgpool-II, which a function call in the
/// query, or the two halves in the other order, put out of step.
pub(super) struct Probe;

impl Probe {
    /// How many ReadyForQuery any peer answers it with.
    pub(super) const SYNCS: usize = 3;
}

impl Request for Probe {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        const LIST_PORTALS: Parse<'_> = Parse {
            statement: c"",
            query: c"SELECT FROM pg_catalog.pg_cursors",
            types: &[],
        };
        const CLOSE: Close<'_> = Close(Target::Portal, ALIAS);
        // Pgpool-II answers for itself a Close of a name that it does not know. The portal then
        // stays, and the list has a second row.
        ((LIST_PORTALS, BindPortal(NAME)), CLOSE).encode(sink);
        ((BindPortal(c""), Execute), Bodyless::Sync).encode(sink);
        // PgCat holds the Close until the Sync, so the query overtakes it.
        ((CLOSE, Query(c"")), Bodyless::Sync).encode(sink);
    }
}
