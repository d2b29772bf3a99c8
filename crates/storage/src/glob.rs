use globset::{GlobBuilder, GlobMatcher};
use inlet_error::{Error, Result};

/// No store allows a longer name.
const LONGEST_SEGMENT: usize = 1024;

/// A Databricks glob: `?`, `*`, `[a-z]`, `[^a]`, nested `{a,b}` and `\` to escape, plus `**` for any depth.
///
/// It is matched a path segment at a time, so that a listing enters only the folders that can lead to a match.
#[derive(Debug, Clone)]
pub struct Glob {
    /// The segments of each alternative in turn, each run closed by [`Step::End`].
    steps: Vec<Step>,
    starts: Vec<usize>,
}

#[derive(Debug, Clone)]
enum Step {
    Literal(String),
    Pattern(GlobMatcher),
    AnyDepth,
    End,
}

/// How far a path has come through a glob's alternatives.
#[derive(Debug, Clone, Default)]
pub(crate) struct Progress(Vec<usize>);

impl Glob {
    /// The limit on alternatives, unless a user raises it.
    pub const USUAL_LIMIT: usize = 10_000;

    /// Compiles a glob whose braces expand to at most `limit` alternatives.
    pub fn new(pattern: &str, limit: usize) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::request("INVALID_GLOB", format!("Cannot use the glob `{}`: {cause}.", inlet_error::excerpt(pattern)))
        };
        let mut steps = Vec::new();
        let mut starts = Vec::new();
        for alternative in expand_braces(pattern, limit).map_err(|cause| invalid(&cause))? {
            starts.push(steps.len());
            for segment in alternative.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
                steps.push(match segment {
                    "**" => Step::AnyDepth,
                    _ if !is_glob(segment) => Step::Literal(segment.to_owned()),
                    _ if segment.len() > LONGEST_SEGMENT => return Err(invalid(&"a part is longer than any name")),
                    _ => {
                        let glob = GlobBuilder::new(segment).backslash_escape(true).build();
                        Step::Pattern(glob.map_err(|error| invalid(error.kind()))?.compile_matcher())
                    }
                });
            }
            steps.push(Step::End);
        }
        Ok(Self { steps, starts })
    }

    /// Whether a relative path matches.
    pub fn matches(&self, path: &str) -> bool {
        self.is_matched(&path.split('/').fold(self.start(), |progress, segment| self.advance(&progress, segment)))
    }

    pub(crate) fn start(&self) -> Progress {
        self.skip_any_depth(self.starts.clone())
    }

    pub(crate) fn advance(&self, progress: &Progress, segment: &str) -> Progress {
        let next = progress.0.iter().filter_map(|&at| match &self.steps[at] {
            Step::Literal(name) => (name == segment).then_some(at + 1),
            Step::Pattern(matcher) => matcher.is_match(segment).then_some(at + 1),
            Step::AnyDepth => Some(at),
            Step::End => None,
        });
        self.skip_any_depth(next.collect())
    }

    pub(crate) fn is_matched(&self, progress: &Progress) -> bool {
        progress.0.iter().any(|&at| matches!(self.steps[at], Step::End))
    }

    pub(crate) fn can_continue(&self, progress: &Progress) -> bool {
        progress.0.iter().any(|&at| !matches!(self.steps[at], Step::End))
    }

    /// `**` may also match no segment at all.
    fn skip_any_depth(&self, mut positions: Vec<usize>) -> Progress {
        let mut next = 0;
        while let Some(&at) = positions.get(next) {
            if matches!(self.steps[at], Step::AnyDepth) {
                positions.push(at + 1);
            }
            next += 1;
        }
        positions.sort_unstable();
        positions.dedup();
        Progress(positions)
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

/// Splits a path into its fixed folder and the glob below it, if it has one.
pub(crate) fn split_fixed_prefix(path: &str) -> (&str, Option<&str>) {
    let Some(special) = path.find(|c: char| is_glob(c.encode_utf8(&mut [0; 4]))) else { return (path, None) };
    match path[..special].rfind('/') {
        Some(slash) => (&path[..=slash], Some(&path[slash + 1..])),
        None => (".", Some(path)),
    }
}

fn expand_braces(pattern: &str, limit: usize) -> Result<Vec<String>, String> {
    let mut done = Vec::new();
    let mut pending = vec![pattern.to_owned()];
    while let Some(pattern) = pending.pop() {
        match first_braces(&pattern)? {
            None => done.push(pattern),
            Some(cuts) => {
                let before = &pattern[..cuts[0]];
                let after = &pattern[cuts[cuts.len() - 1] + 1..];
                pending.extend(cuts.windows(2).map(|cut| format!("{before}{}{after}", &pattern[cut[0] + 1..cut[1]])));
            }
        }
        if done.len() + pending.len() > limit {
            return Err(format!(
                "it expands past the limit of {limit} alternatives, which `maxGlobAlternatives` raises"
            ));
        }
    }
    Ok(done)
}

/// The positions of the first `{`, of its own commas, and of its `}`.
fn first_braces(pattern: &str) -> Result<Option<Vec<usize>>, String> {
    let mut cuts = Vec::new();
    let mut depth = 0;
    let mut in_class = false;
    let mut chars = pattern.char_indices();
    while let Some((at, ch)) = chars.next() {
        match ch {
            '\\' => drop(chars.next()),
            '[' | ']' => in_class = ch == '[',
            _ if in_class => {}
            '{' => {
                depth += 1;
                cuts.extend((depth == 1).then_some(at));
            }
            ',' if depth == 1 => cuts.push(at),
            '}' if depth == 1 => return Ok(Some([cuts, vec![at]].concat())),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(None) } else { Err("a `{` is not closed".to_owned()) }
}
