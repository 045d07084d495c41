//! Large buffers that wait to be used again, one of each kind for the whole process.
//!
//! An idle connection gives up its large buffers. If they were freed, malloc would return their
//! pages to the kernel, and a connection that works in bursts would fault them in for each burst.

use std::mem;
use std::sync::Mutex;

pub(crate) static INBOX: BufferPool = BufferPool::up_to(288 * 1024);
pub(crate) static OUTBOX: BufferPool = BufferPool::up_to(144 * 1024);
pub(crate) static CIPHERTEXT_IN: BufferPool = BufferPool::up_to(272 * 1024);
pub(crate) static CIPHERTEXT_OUT: BufferPool = BufferPool::up_to(272 * 1024);

/// malloc recycles smaller blocks well enough.
const SMALLEST: usize = 32 * 1024;

/// Holds at most one buffer. No thread ever waits for the lock, so a forked child cannot hang on
/// it.
pub(crate) struct BufferPool {
    buffer: Mutex<Vec<u8>>,
    largest: usize,
}

impl BufferPool {
    const fn up_to(largest: usize) -> Self {
        Self {
            buffer: Mutex::new(Vec::new()),
            largest,
        }
    }

    /// Replaces `buffer` with the pooled buffer, keeping its bytes, if `buffer` lacks room for
    /// `additional` more and the pooled one has it.
    pub(crate) fn exchange(&self, buffer: &mut Vec<u8>, additional: usize) {
        let needed = buffer.len().saturating_add(additional);
        if needed > buffer.capacity().max(SMALLEST)
            && let Ok(mut pooled) = self.buffer.try_lock()
            && pooled.capacity() >= needed
        {
            pooled.extend_from_slice(buffer);
            *buffer = mem::take(&mut *pooled);
        }
    }

    /// Takes the memory of `buffer`, and keeps it if it is larger than the pooled one.
    pub(crate) fn release(&self, buffer: &mut Vec<u8>) {
        let mut released = mem::take(buffer);
        if (SMALLEST..=self.largest).contains(&released.capacity())
            && let Ok(mut pooled) = self.buffer.try_lock()
            && pooled.capacity() < released.capacity()
        {
            released.clear();
            *pooled = released;
        }
    }
}

/// The loader runs this at `dlclose`, and at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn free_pools() {
        for pool in [&INBOX, &OUTBOX, &CIPHERTEXT_IN, &CIPHERTEXT_OUT] {
            if let Ok(mut pooled) = pool.buffer.try_lock() {
                *pooled = Vec::new();
            }
        }
    }
    free_pools
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_buffer_serves_the_next_burst_and_brings_no_bytes_along() {
        let pool = BufferPool::up_to(4 * SMALLEST);
        let mut first = vec![1; 3 * SMALLEST];
        let block = first.as_ptr();
        pool.release(&mut first);
        pool.release(&mut vec![2; 5 * SMALLEST]);
        assert_eq!(first.capacity(), 0);

        let mut second = b"kept".to_vec();
        pool.exchange(&mut second, 2 * SMALLEST);
        assert_eq!((second.as_ptr(), &second[..]), (block, &b"kept"[..]));
    }
}
