//! What an operation's expectations have found.

/// How rows have fared against expectations.
#[derive(Debug, Default)]
pub struct ExpectationCounts {
    /// The rows that were dropped.
    pub dropped: u64,
    /// Each expectation's name, and how many rows passed and failed it.
    pub by_name: Vec<(String, u64, u64)>,
}

impl ExpectationCounts {
    /// Counts some more rows for one expectation.
    pub fn add(&mut self, name: &str, passed: u64, failed: u64) {
        match self.by_name.iter_mut().find(|(known, ..)| known == name) {
            Some((_, all_passed, all_failed)) => {
                *all_passed += passed;
                *all_failed += failed;
            }
            None => self.by_name.push((name.to_owned(), passed, failed)),
        }
    }
}
