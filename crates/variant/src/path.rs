use inlet_error::{Error, Result};
use parquet_variant::Variant;

/// A path into a JSON-like value, such as `$.items[0]['unit price']`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

/// One step of a [`Path`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// `.name`
    Name(String),
    /// `['key']`
    Key(String),
    /// `[0]`
    Index(usize),
    /// `[*]`
    Every,
}

impl Path {
    /// Parses a path that starts with `$`.
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let mut rest = text.strip_prefix('$')?;
            let mut steps = Vec::new();
            while !rest.is_empty() {
                let (step, after) = step(rest)?;
                steps.push(step);
                rest = after;
            }
            Some(Self(steps))
        };
        parse().ok_or_else(|| {
            Error::request(
                "INVALID_VARIANT_GET_PATH",
                format!("`{text}` is not a path. One looks like `$.a['b c'][0]`."),
            )
        })
    }

    /// The part of `value` that the path leads to. Keys are case-sensitive.
    pub fn find<'a>(&self, value: Variant<'a, 'a>) -> Option<Variant<'a, 'a>> {
        self.0.iter().try_fold(value, |value, step| match step {
            Step::Name(key) | Step::Key(key) => value.get_object_field(key),
            Step::Index(index) => value.get_list_element(*index),
            Step::Every => None,
        })
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("$")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Name(name) if !name.is_empty() && !name.contains(['.', '[']) => write!(f, ".{name}"),
            Step::Name(key) | Step::Key(key) => write!(f, "['{}']", key.replace('\'', "''")),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Every => f.write_str("[*]"),
        })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!name.is_empty()).then(|| (Step::Name(name.to_owned()), after));
    }
    let mut rest = text.strip_prefix('[')?;
    let Some(quote) = rest.chars().next().filter(|first| matches!(first, '\'' | '"')) else {
        let (index, after) = rest.split_once(']')?;
        return Some((if index == "*" { Step::Every } else { Step::Index(index.parse().ok()?) }, after));
    };
    // A doubled quote within the key stands for one.
    let mut parts = Vec::new();
    while let Some(inside) = rest.strip_prefix(quote) {
        let (part, after) = inside.split_once(quote)?;
        parts.push(part);
        rest = after;
    }
    Some((Step::Key(parts.join(&quote.to_string())), rest.strip_prefix(']')?))
}
