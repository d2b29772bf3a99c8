//! Finds a file's latest entry, without a second copy of its name.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::segment::{Block, Entry};

#[derive(Default)]
pub(crate) struct Index {
    /// Oldest first.
    blocks: Vec<Block>,
    /// A block, and a position in it.
    latest: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Index {
    pub fn new(blocks: Vec<Block>) -> Self {
        let mut latest = HashTable::with_capacity(blocks.iter().map(Block::len).sum());
        let hasher = RandomState::default();
        let uri = |&(block, at): &(u32, u32)| blocks[block as usize].uris.value(at as usize);
        for place in (0..).zip(&blocks).flat_map(|(number, block)| (0..block.len() as u32).map(move |at| (number, at)))
        {
            let hash = |place: &(u32, u32)| hasher.hash_one(uri(place));
            latest.entry(hash(&place), |known| uri(known) == uri(&place), hash).insert(place);
        }
        Self { blocks, latest, hasher }
    }

    pub fn latest(&self, uri: &str) -> Option<Entry> {
        let is_it = |&(block, at): &(u32, u32)| self.blocks[block as usize].uris.value(at as usize) == uri;
        self.latest
            .find(self.hasher.hash_one(uri), is_it)
            .map(|&(block, at)| self.blocks[block as usize].entry(at as usize))
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry> {
        self.blocks.iter().flat_map(|block| (0..block.len()).map(|at| block.entry(at)))
    }

    pub fn uris(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().flat_map(|block| block.uris.iter().flatten())
    }
}
