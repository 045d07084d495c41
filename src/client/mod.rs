//! A live connection, and the operations on it that take several steps.

pub mod cancel;
pub mod connect;
pub mod copy;
pub mod large_object;
pub mod password;
pub mod query;

use std::fmt::Display;
use std::ops::Deref;

use crate::auth::oauth::{Answer, Question};
use crate::connect::Connector;
use crate::link::{Link, Resumable};
use crate::result::{QueryResult, ResultBox};
use crate::session::{Notice, Reply};
use crate::transport::tls::Passphrase;

pub struct Client {
    pub link: Link,
    pub connector: Box<Connector>,
}

/// A client that is shared with the application's callbacks. They may use the connection
/// themselves, so it is only ever borrowed for one step, and they run between steps.
pub trait Handle: Copy {
    /// A result that the application's hooks know of.
    type Result: Deref<Target = QueryResult>;

    /// Borrows the client for `step`, which must run no callback.
    fn with<T>(self, step: impl FnOnce(&mut Client) -> T) -> T;

    fn deliver(self, notice: Notice);

    /// For the client's TLS key.
    fn ask_for_passphrase(self) -> Passphrase;

    fn ask_about_oauth(self, question: Question) -> Answer;

    fn publish(self, reply: Reply) -> Option<Self::Result>;

    /// Takes `step` until it is no longer interrupted by notices.
    #[inline]
    fn run<T>(self, mut step: impl FnMut(&mut Link) -> Resumable<T>) -> T {
        loop {
            match self.with(|client| step(&mut client.link)) {
                Ok(value) => return value,
                Err(notice) => self.deliver(notice),
            }
        }
    }

    #[inline]
    fn link<T>(self, step: impl FnOnce(&mut Link) -> T) -> T {
        self.with(|client| step(&mut client.link))
    }

    /// Delivers a notice from the library itself.
    fn warn(self, text: impl Display) {
        if let Ok(notice) = ResultBox::notice(text) {
            self.deliver(Notice(notice));
        }
    }
}
