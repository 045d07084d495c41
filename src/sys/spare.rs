//! The process's spare buffers, one of each kind.
//!
//! An idle connection gives up its large buffers. Were they freed, malloc would return their pages
//! to the kernel, and a connection that works in bursts would fault them in again for each one.

use std::sync::Mutex;
use std::{mem, ptr};

use super::memory::OutOfMemory;
use super::pages::prefer_huge_pages;

pub static INBOX: Spare = Spare::up_to(288 * 1024);
pub static OUTBOX: Spare = Spare::up_to(144 * 1024);
pub static CIPHERTEXT_IN: Spare = Spare::up_to(272 * 1024);
pub static CIPHERTEXT_OUT: Spare = Spare::up_to(272 * 1024);

/// malloc recycles smaller blocks well enough.
const SMALLEST: usize = 32 * 1024;

/// Nobody ever waits for its lock, so it survives `fork`.
pub struct Spare {
    buffer: Mutex<Vec<u8>>,
    largest: usize,
}

impl Spare {
    const fn up_to(largest: usize) -> Self {
        Self {
            buffer: Mutex::new(Vec::new()),
            largest,
        }
    }

    /// Moves `buffer` into the spare one, if it needs to grow by `additional` and that has room.
    /// Otherwise grows it.
    pub fn reserve(&self, buffer: &mut Vec<u8>, additional: usize) -> Result<(), OutOfMemory> {
        let needed = buffer.len().saturating_add(additional);
        if needed > buffer.capacity().max(SMALLEST)
            && let Ok(mut spare) = self.buffer.try_lock()
            && spare.capacity() >= needed
        {
            spare.extend_from_slice(buffer);
            *buffer = mem::take(&mut *spare);
        }
        if needed > buffer.capacity() {
            buffer.try_reserve(additional)?;
            prefer_huge_pages(ptr::slice_from_raw_parts(
                buffer.as_ptr(),
                buffer.capacity(),
            ));
        }
        Ok(())
    }

    /// Leaves `buffer` with no memory, which becomes the spare if it is better than the last.
    pub fn release(&self, buffer: &mut Vec<u8>) {
        let mut released = mem::take(buffer);
        if (SMALLEST..=self.largest).contains(&released.capacity())
            && let Ok(mut spare) = self.buffer.try_lock()
            && spare.capacity() < released.capacity()
        {
            released.clear();
            *spare = released;
        }
    }
}

/// Run by the loader at `dlclose`, and at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn free_spares() {
        for spare in [&INBOX, &OUTBOX, &CIPHERTEXT_IN, &CIPHERTEXT_OUT] {
            drop(
                spare
                    .buffer
                    .try_lock()
                    .map(|mut buffer| mem::take(&mut *buffer)),
            );
        }
    }
    free_spares
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_buffer_serves_the_next_burst_and_brings_no_bytes_along() {
        let spare = Spare::up_to(4 * SMALLEST);
        let mut first = vec![1; 3 * SMALLEST];
        let block = first.as_ptr();
        spare.release(&mut first);
        spare.release(&mut vec![2; 5 * SMALLEST]);
        assert_eq!(first.capacity(), 0);

        let mut second = b"kept".to_vec();
        spare.reserve(&mut second, 2 * SMALLEST).unwrap();
        assert_eq!((second.as_ptr(), &second[..]), (block, &b"kept"[..]));
    }
}
