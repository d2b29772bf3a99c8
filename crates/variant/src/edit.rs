//! Changes parts of a variant.

use std::borrow::Cow;

use inlet_error::{Error, Result};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt};

use crate::{Encoded, Path, Step};

/// How many NULLs may be made to fill an array up to an index.
const MAX_PADDING: usize = 1 << 20;
const MAX_STEPS: usize = 128;

/// What to do at the end of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// Replace what is there, or add it.
    Set,
    /// Replace what is there, if anything is.
    Replace,
    /// Add a new field, or an element before the one that is there.
    Insert,
    /// Add an element to the array that is there, if anything is.
    Append,
    /// Remove what is there, if anything is.
    Delete,
}

/// A variant that is taken apart only as far as it is changed.
#[derive(Debug, Clone)]
pub enum Draft<'a> {
    /// A value as it was.
    Whole(Variant<'a, 'a>),
    /// An object's fields.
    Object(Vec<(Cow<'a, str>, Draft<'a>)>),
    /// An array's elements.
    List(Vec<Draft<'a>>),
}

impl<'a> Draft<'a> {
    /// Makes one change. A deletion has no use for the `value`.
    pub fn edit(&mut self, path: &Path, edit: Edit, value: Variant<'a, 'a>) -> Result<()> {
        let needs_step = edit != Edit::Append;
        if path.0.contains(&Step::Every) || path.0.len() > MAX_STEPS || needs_step && path.0.is_empty() {
            let message = format!("`{path}` must lead to one field or element, in at most {MAX_STEPS} steps.");
            return Err(Error::request("INVALID_VARIANT_PATH", message));
        }
        self.follow(&path.0, edit, value)
            .map_err(|(class, cause)| Error::data(class, format!("Cannot change `{path}`: {cause}.")))
    }

    /// Removes the fields that are null, at any depth, and perhaps such elements too.
    pub fn strip_nulls(&mut self, in_arrays: bool) {
        let keep = |part: &mut Self, is_stripped: bool| {
            part.strip_nulls(in_arrays);
            !(is_stripped && matches!(part, Self::Whole(Variant::Null)))
        };
        match self.opened() {
            Self::Object(fields) => fields.retain_mut(|(_, value)| keep(value, true)),
            Self::List(elements) => elements.retain_mut(|element| keep(element, in_arrays)),
            Self::Whole(_) => {}
        }
    }

    /// The variant that it has become.
    pub fn finish(self) -> Result<Encoded> {
        Encoded::build(|builder| self.append_to(builder))
    }

    fn opened(&mut self) -> &mut Self {
        match self {
            Self::Whole(Variant::Object(object)) => {
                *self = Self::Object(object.iter().map(|(key, value)| (key.into(), Self::Whole(value))).collect());
            }
            Self::Whole(Variant::List(list)) => *self = Self::List(list.iter().map(Self::Whole).collect()),
            _ => {}
        }
        self
    }

    fn follow(
        &mut self,
        steps: &[Step],
        edit: Edit,
        value: Variant<'a, 'a>,
    ) -> Result<(), (&'static str, &'static str)> {
        const MISMATCH: (&str, &str) = ("VARIANT_PATH_TYPE_MISMATCH", "a value on the way is of another kind");
        let Some((step, rest)) = steps.split_first() else {
            match (edit, self.opened()) {
                (Edit::Append, Self::List(elements)) => elements.push(Self::Whole(value)),
                (Edit::Set | Edit::Replace | Edit::Insert, old) => *old = Self::Whole(value),
                _ => return Err(MISMATCH),
            }
            return Ok(());
        };
        let creates = matches!(edit, Edit::Set | Edit::Insert);
        let deletes = rest.is_empty() && edit == Edit::Delete;
        let inserts = rest.is_empty() && edit == Edit::Insert;
        let new_part =
            || if let [Step::Index(_), ..] = rest { Self::List(Vec::new()) } else { Self::Object(Vec::new()) };
        match (step, self.opened()) {
            (Step::Name(key) | Step::Key(key), Self::Object(fields)) => {
                let at = fields.iter().position(|(known, _)| known == key).unwrap_or(fields.len());
                match at < fields.len() {
                    true if deletes => {
                        fields.remove(at);
                        return Ok(());
                    }
                    true if inserts => return Err(("VARIANT_DUPLICATE_KEY", "the field is there already")),
                    false if creates => fields.push((key.clone().into(), new_part())),
                    _ => {}
                }
                fields.get_mut(at).map_or(Ok(()), |(_, field)| field.follow(rest, edit, value))
            }
            (&Step::Index(at), Self::List(elements)) => {
                match at < elements.len() {
                    true if deletes => {
                        elements.remove(at);
                        return Ok(());
                    }
                    true if inserts => elements.insert(at, new_part()),
                    false if creates && at > MAX_PADDING => {
                        return Err(("VARIANT_SIZE_LIMIT", "the index is too large"));
                    }
                    false if creates => {
                        elements.resize(at, Self::Whole(Variant::Null));
                        elements.push(new_part());
                    }
                    _ => {}
                }
                elements.get_mut(at).map_or(Ok(()), |element| element.follow(rest, edit, value))
            }
            _ if edit == Edit::Delete => Ok(()),
            _ => Err(MISMATCH),
        }
    }

    fn append_to(self, builder: &mut impl VariantBuilderExt) -> Result<()> {
        match self {
            Self::Whole(value) => builder.append_value(value),
            Self::List(elements) => {
                let mut list = builder.try_new_list()?;
                elements.into_iter().try_for_each(|element| element.append_to(&mut list))?;
                list.finish();
            }
            Self::Object(fields) => {
                let mut object = builder.try_new_object()?;
                for (key, value) in fields {
                    value.append_to(&mut ObjectFieldBuilder::new(&key, &mut object))?;
                }
                object.finish();
            }
        }
        Ok(())
    }
}
