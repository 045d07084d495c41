//! A live connection, and the operations on it that take several steps.

pub(crate) mod cancel;
pub(crate) mod connect;
pub(crate) mod copy;
pub(crate) mod large_object;
pub(crate) mod password;
pub(crate) mod query;

use std::fmt::Display;
use std::ops::Deref;

use crate::auth::oauth::{Answer, Question};
use crate::connect::Connector;
use crate::link::{Link, Resumable};
use crate::result::{QueryResult, ResultBox};
use crate::session::{Notice, Reply};
use crate::transport::tls::Passphrase;

pub(crate) struct Client {
    pub(crate) link: Link,
    pub(crate) connector: Box<Connector>,
}

/// Access to a client that the application's callbacks may use too.
///
/// Every method takes `&mut self`, so the compiler ends each borrow of the client before the next
/// borrow or callback begins.
pub(crate) trait Handle {
    /// A result that carries the application's hooks.
    type Result: Deref<Target = QueryResult>;

    fn client(&mut self) -> &mut Client;

    /// Calls the application's notice receiver.
    fn deliver_notice(&mut self, notice: Notice);

    /// Asks the application for the passphrase of the client's TLS key.
    fn ask_for_passphrase(&mut self) -> Passphrase;

    fn ask_about_oauth(&mut self, question: Question) -> Answer;

    /// Turns a reply into the result that the application gets, and calls its event procedures.
    fn make_result(&mut self, reply: Reply) -> Option<Self::Result>;

    fn link(&mut self) -> &mut Link {
        &mut self.client().link
    }

    /// Runs `step`. Each time that it stops with a notice, delivers that and runs it again.
    #[inline]
    fn run<T>(&mut self, mut step: impl FnMut(&mut Link) -> Resumable<T>) -> T {
        match step(self.link()) {
            Ok(value) => value,
            Err(notice) => self.resume(notice, step),
        }
    }

    /// The loop of [`Self::run`].
    #[cold]
    fn resume<T>(
        &mut self,
        mut notice: Notice,
        mut step: impl FnMut(&mut Link) -> Resumable<T>,
    ) -> T {
        loop {
            self.deliver_notice(notice);
            match step(self.link()) {
                Ok(value) => return value,
                Err(next) => notice = next,
            }
        }
    }

    /// Delivers a notice from the library itself.
    fn warn(&mut self, text: impl Display) {
        if let Ok(notice) = ResultBox::notice(text) {
            self.deliver_notice(Notice(notice));
        }
    }
}
