//! What a refresh reports.

/// What one or more steps did.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// How many commits brought the table up to date.
    pub commits: u64,
    /// The rows that they took from their streams.
    pub rows_read: u64,
    /// The rows that they wrote.
    pub rows: u64,
    /// The rows that expectations dropped.
    pub dropped: u64,
    /// Each expectation's name, and how many rows passed and failed it.
    pub expectations: Vec<(String, u64, u64)>,
    /// Whether a cap left files for the next step.
    pub has_more: bool,
}

impl Outcome {
    /// Counts a later step too.
    pub fn add(&mut self, later: Self) {
        self.commits += later.commits;
        self.rows_read += later.rows_read;
        self.rows += later.rows;
        self.dropped += later.dropped;
        self.has_more = later.has_more;
        for (name, passed, failed) in later.expectations {
            match self.expectations.iter_mut().find(|(known, ..)| *known == name) {
                Some(known) => *known = (name, known.1 + passed, known.2 + failed),
                None => self.expectations.push((name, passed, failed)),
            }
        }
    }
}
