//! `cache`. Computing rows again is quick, so a cached DataFrame keeps only what they are computed from.

use std::sync::Arc;

use inlet_error::Result;
use inlet_plan::Step;
use inlet_session::{FirstUse, Request, Source};

use crate::Binder;

impl Binder<'_> {
    /// Binds something as the first `cache` among the `later` steps has it, if there is one.
    pub(super) fn before<T>(&mut self, later: &[&Step], bind: impl FnOnce(&mut Self) -> T) -> T {
        let cache = later.iter().find_map(|step| match step {
            Step::Cache(first_use) => Arc::clone(first_use).downcast::<FirstUse>().ok(),
            _ => None,
        });
        let Some(first_use) = cache else { return bind(self) };
        let now = self.rules.now;
        self.rules.now = *first_use.now.get_or_init(|| now);
        let outer = self.first_use.replace(first_use);
        let bound = bind(self);
        self.rules.now = now;
        self.first_use = outer;
        bound
    }

    /// Within a cached DataFrame, plain files are listed only once.
    pub(in crate::bind) fn as_first_found(&mut self, request: Request) -> Result<Source> {
        let Some(first_use) = self.first_use.clone() else { return self.looked_up(request) };
        if let Some(found) = first_use.files.get(&request) {
            return found;
        }
        let source = self.looked_up(request.clone())?;
        if matches!(&source, Source::Files { table, .. } if table.table_version().is_none()) {
            first_use.files.insert(request, Ok(source.clone()));
        }
        Ok(source)
    }
}
