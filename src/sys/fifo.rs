//! A first-in, first-out queue whose items are contiguous in memory.

use super::buffer_pool::BufferPool;
use super::memory::{OutOfMemory, try_to_vec};

/// Taking from the front only advances an offset, so the cost per item does not depend on the length.
#[derive(Debug)]
pub(crate) struct Fifo<T> {
    buffer: Vec<T>,
    start: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self {
            buffer: Vec::new(),
            start: 0,
        }
    }
}

impl<T: Copy> Fifo<T> {
    pub(crate) fn first(&self) -> Option<T> {
        self.buffer.get(self.start).copied()
    }

    #[expect(clippy::indexing_slicing, reason = "`start` is within the buffer")]
    pub(crate) fn as_slice(&self) -> &[T] {
        &self.buffer[self.start..]
    }

    #[expect(clippy::indexing_slicing, reason = "`start` is within the buffer")]
    pub(crate) fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..]
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer.len() - self.start
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// How much can be appended without moving anything.
    pub(crate) fn room(&self) -> usize {
        self.buffer.capacity() - self.buffer.len()
    }

    /// The vector to append to, within the [room](Self::room).
    pub(crate) fn back(&mut self) -> &mut Vec<T> {
        &mut self.buffer
    }

    pub(crate) fn push(&mut self, items: &[T]) -> Result<(), OutOfMemory> {
        self.reserve(items.len())?;
        self.buffer.extend_from_slice(items);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.first().inspect(|_| self.start += 1)
    }

    /// Drops `count` items from the front. There must be that many.
    pub(crate) fn advance(&mut self, count: usize) {
        debug_assert!(count <= self.len());
        self.start += count;
    }

    /// Moves the items to a buffer that just fits, if this one has more than `capacity` and is
    /// mostly unused.
    pub(crate) fn shrink_if_larger(&mut self, capacity: usize) {
        if self.capacity() > capacity.max(self.len().saturating_mul(4))
            && let Ok(buffer) = try_to_vec(self.as_slice())
        {
            *self = Self { buffer, start: 0 };
        }
    }

    /// Keeps the first `len` items.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.buffer.truncate(self.start + len);
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.start = 0;
    }

    /// Moves the items to the start of the buffer, if at least as many have been dropped since the
    /// last move. That condition bounds the cost per item.
    pub(crate) fn compact_if_cheap(&mut self) {
        if self.start >= self.len() {
            self.compact();
        }
    }

    fn compact(&mut self) {
        self.buffer.drain(..self.start);
        self.start = 0;
    }

    pub(crate) fn reserve(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        if self.room() < additional {
            self.grow(additional)?;
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        if self.start >= slack(self.len()) {
            self.compact();
        }
        if self.room() >= additional {
            return Ok(());
        }
        let ample = additional.max(self.room() + slack(self.capacity()));
        if self.buffer.try_reserve_exact(ample).is_err() {
            // The exact size may still fit.
            self.compact();
            self.buffer.try_reserve_exact(additional)?;
        }
        Ok(())
    }
}

/// How much room a buffer of `size` may waste. A small buffer doubles, and a huge one grows by a
/// small share. Either keeps the cost per item constant.
fn slack(size: usize) -> usize {
    size.min(16 << 20).max(size / 32)
}

impl Fifo<u8> {
    /// Like [`Self::reserve`], but prefers the pool's buffer to a new one.
    pub(crate) fn reserve_from(
        &mut self,
        pool: &BufferPool,
        additional: usize,
    ) -> Result<(), OutOfMemory> {
        self.compact_if_cheap();
        pool.exchange(&mut self.buffer, additional);
        self.reserve(additional)
    }

    /// Offers the buffer to the pool, if it is empty and has more than `capacity`.
    pub(crate) fn release_if_larger(&mut self, pool: &BufferPool, capacity: usize) {
        if self.capacity() > capacity && self.is_empty() {
            pool.release(&mut self.buffer);
            self.start = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn bytes_come_out_in_order_and_the_buffer_stays_near_the_longest_backlog(
            steps in vec((vec(any::<u8>(), 0..40), 0..60usize), 0..200),
        ) {
            let (mut queue, mut model, mut longest) = (Fifo::default(), Vec::new(), 2);
            for (added, taken) in steps {
                queue.push(&added).unwrap();
                model.extend(added);
                longest = longest.max(model.len());
                queue.advance(taken.min(model.len()));
                model.drain(..taken.min(model.len()));
                prop_assert_eq!(queue.as_slice(), &model);
                prop_assert!(queue.capacity() <= 4 * longest);
            }
        }
    }
}
