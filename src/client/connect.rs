//! Opening, reopening and closing a client's connection.

use super::{Client, Handle};
use crate::connect::{self, Connector, LoginState, Pause, PollStatus};
use crate::conninfo::Key;
use crate::link::Link;
use crate::sys::gss::Context;
use crate::transport::Stream;

/// What an attempt to connect has shown about the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ping {
    Accepting,
    NotReady,
    NoResponse,
    NoAttempt,
}

impl Client {
    /// Makes a client that is not connecting yet.
    pub(crate) fn new(connector: Box<Connector>) -> Self {
        let mut link = Link::default();
        let settings = &connector.config().settings;
        link.set_send_buffer(settings.send_buffer, settings.direct_send);
        link.limit_results(settings.max_result_bytes);
        // A replication connection does not speak the extended protocol, and commits may be
        // waiting for its stream.
        if connector
            .config()
            .options
            .non_empty(Key::Replication)
            .is_none()
        {
            link.pipeline_begin(settings.pipeline_begin);
            link.cache_statements(settings.statement_cache);
            link.wait_for_queries(settings.busy_poll);
            if settings.failover {
                link.keep_to_target(connector.config().target_session);
            }
        }
        Self { link, connector }
    }

    pub(crate) fn start(&mut self) -> bool {
        self.connector.start(&mut self.link)
    }

    /// `PQfinish`, which may keep the backend.
    pub(crate) fn finish(&mut self) {
        self.link.keep_backend();
        self.close();
    }

    pub(crate) fn close(&mut self) {
        self.connector.abandon(&mut self.link);
        self.link.close();
    }

    pub(crate) fn used_password(&self) -> bool {
        match (self.link.login(), self.unfinished_login()) {
            (Some(login), _) => login.used_password,
            (None, login) => {
                login.is_some_and(|login| login.authenticator.was_asked_for_password())
            }
        }
    }

    pub(crate) fn needs_password(&self) -> bool {
        let was_refused = self
            .unfinished_login()
            .is_some_and(|login| login.was_guessed_password_refused);
        // A password that the program prompted for would lose to the source.
        let has_source = self
            .connector
            .host()
            .is_some_and(|host| host.password_source.is_some());
        was_refused || self.used_password() && self.connector.password().is_empty() && !has_source
    }

    /// Whether GSSAPI encrypted or authenticated the connection, even if that has since been lost.
    pub(crate) fn used_gss(&self) -> bool {
        self.link
            .login()
            .is_some_and(|login| login.is_gss_encrypted)
            || self
                .unfinished_login()
                .is_some_and(|login| login.is_gss_encrypted)
            || self.login_context().is_some_and(Context::is_established)
    }

    fn login_context(&self) -> Option<&Context> {
        match self.link.login() {
            Some(login) => login.gss_context.as_ref(),
            None => self.unfinished_login()?.authenticator.gss_context(),
        }
    }

    pub(crate) fn is_gss_encrypted(&self) -> bool {
        self.link.stream().is_some_and(Stream::is_gss_encrypted)
    }

    pub(crate) fn gss_context(&self) -> Option<&Context> {
        match self.link.stream()? {
            Stream::Gss(stream) => Some(stream.context()),
            _ => self.login_context(),
        }
    }

    /// A ping needs no valid login, so any error but `cannot_connect_now` counts as accepting.
    pub(crate) fn ping_outcome(&self) -> Ping {
        let server = self.link.server();
        if !self.connector.has_valid_options() {
            Ping::NoAttempt
        } else if self.link.login().is_some()
            || self
                .unfinished_login()
                .is_some_and(|login| login.has_received_request)
        {
            Ping::Accepting
        } else if connect::is_not_ready(server) {
            Ping::NotReady
        } else if server.last_sqlstate.is_some() {
            Ping::Accepting
        } else {
            Ping::NoResponse
        }
    }

    /// That of a connect which is under way, or has failed.
    fn unfinished_login(&self) -> Option<&LoginState> {
        self.connector.attempt().map(|attempt| &attempt.login)
    }
}

/// `PQconnectPoll`.
pub(crate) fn poll(conn: &mut impl Handle) -> PollStatus {
    drive(conn, Connector::poll)
}

/// Waits for a connect that has been started, and says whether it succeeded.
pub(crate) fn finish(conn: &mut impl Handle) -> bool {
    drive(conn, Connector::finish)
}

/// Runs `step` until it no longer pauses. All the callbacks of a connect are called from here.
fn drive<T>(conn: &mut impl Handle, step: fn(&mut Connector, &mut Link) -> Result<T, Pause>) -> T {
    loop {
        let Client { connector, link } = conn.client();
        match step(connector, link) {
            Ok(outcome) => return outcome,
            Err(Pause::Notice(notice)) => conn.deliver_notice(notice),
            Err(Pause::Oauth(question)) => {
                let answer = conn.ask_about_oauth(question);
                conn.client().connector.oauth.apply_answer(answer);
            }
            Err(Pause::Passphrase) => {
                let passphrase = conn.ask_for_passphrase();
                conn.client().connector.supply_passphrase(passphrase);
            }
        }
    }
}
