//! Takes a misplaced secret out of the errors of a connect, which quote the host, the port, the
//! database and other options.

use super::Connector;
use crate::link::Link;
use crate::sys::memory::OutOfMemory;

impl Connector {
    /// Once the connect `has_failed`, the errors also get a hint at the mistake.
    pub(super) fn mask_errors(&mut self, link: &mut Link, has_failed: bool) {
        let Some(hint) = self.config.stray_secret else {
            return;
        };
        let masked = (self.config.options.mask(link.errors().text())).and_then(|mut text| {
            if has_failed {
                hint.add_to(&mut text)?;
            }
            Ok(text)
        });
        match masked {
            Ok(text) => link.replace_errors(&text),
            Err(OutOfMemory) => {
                link.clear_errors();
                link.fail(OutOfMemory);
            }
        }
        // The record holds a position in the text, which has changed.
        if let Some(record) = &mut self.record {
            record.skip_errors(link);
        }
    }
}
