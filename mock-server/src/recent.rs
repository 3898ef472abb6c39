//! A record that forgets its oldest entries.

use std::collections::VecDeque;

/// The newest records, within a count and a size.
#[derive(Debug)]
pub(crate) struct Recent<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    /// How many there have been, the forgotten ones included.
    pub(crate) total: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0, total: 0 }
    }
}

impl<T> Recent<T> {
    const MOST: usize = 10_000;
    const MOST_BYTES: usize = 64 * 1024 * 1024;

    pub(crate) fn push(&mut self, item: T, size: usize) {
        self.items.push_back((item, size));
        self.bytes += size;
        self.total += 1;
        while self.items.len() > Self::MOST || self.bytes > Self::MOST_BYTES {
            self.bytes -= self.items.pop_front().map_or(0, |(_, size)| size);
        }
    }

    /// Whether another record would push none out.
    pub(crate) fn has_room(&self, size: usize) -> bool {
        self.items.len() < Self::MOST && self.bytes + size <= Self::MOST_BYTES
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.items.retain(|(item, _)| keep(item));
        self.bytes = self.items.iter().map(|(_, size)| size).sum();
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.items.iter().map(|(item, _)| item)
    }
}
