//! `OXIPQ_CONNECT_RETRY`: goes round the hosts again, while the cause of the failure may pass.

use std::mem;
use std::time::{Duration, Instant};

use super::record::Record;
use super::stage::{Stage, Step, Wait};
use super::{Connector, Mode};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::memory::try_box;
use crate::sys::poll::Interest;
use crate::sys::random;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Retry {
    /// No round begins after this.
    end: Instant,
    /// The next pause lasts between half of this and all of it.
    pause: Duration,
    /// This round has met a cause that may pass.
    pub(super) may_help: bool,
}

impl Connector {
    pub(super) fn new_retry(&self) -> Option<Retry> {
        let limit = self.config.settings.connect_retry?;
        (self.is_session() && self.mode != Mode::Ping).then(|| Retry {
            end: Instant::now() + limit,
            pause: FIRST_PAUSE,
            may_help: false,
        })
    }

    /// The stage that follows a failed round, if there is to be another.
    pub(super) fn pause(&mut self) -> Option<Stage> {
        let (Some(retry), now) = (&mut self.retry, Instant::now()) else {
            return self.give_second_chance();
        };
        if !mem::take(&mut retry.may_help) || now >= retry.end {
            return None;
        }
        let pause = jittered(retry.pause);
        retry.pause = LONGEST_PAUSE.min(retry.pause * 2);
        self.deadline = None;
        Some(Stage::Pausing {
            until: retry.end.min(now + pause),
        })
    }

    pub(super) fn step_pause(&mut self, until: Instant, link: &mut Link) -> Result<Step, Logged> {
        if self.lone.is_some_and(|lone| !lone.is_best_hope()) {
            return Err(link.earlier_failure());
        }
        link.reset();
        if Instant::now() < until {
            return Ok(Step::Stay(Wait::Ready(Interest::Read)));
        }
        link.clear_errors();
        self.route.rewind();
        if self.config.settings.log.is_some() {
            self.record = try_box(Record::new()).ok();
        }
        Ok(Step::Enter(Stage::NextHost))
    }
}

/// A fleet that lost its server at one moment must not come back at one moment.
fn jittered(pause: Duration) -> Duration {
    let draw = random::bytes().map_or(0, |[byte]| byte);
    pause - pause / 2 * draw.into() / u8::MAX.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_spread_over_their_upper_half() {
        let draws: Vec<_> = (0..1000)
            .map(|_| jittered(LONGEST_PAUSE).as_millis())
            .collect();
        assert!(matches!(draws.iter().min(), Some(500..550)));
        assert!(matches!(draws.iter().max(), Some(950..=1000)));
    }
}
