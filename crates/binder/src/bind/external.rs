//! Calls of functions that a program has sent.

use inlet_error::Result;
use inlet_functions::{FunctionKind, Typed};
use inlet_plan::Call;
use inlet_session::ExternalFunction;

use super::{Binder, Scope};

impl Binder<'_> {
    /// The one that a call means, if any. One that is registered hides a function of the same name, as in Spark.
    pub(super) fn external_function(&mut self, call: &Call) -> Option<ExternalFunction> {
        if let Some(sent) = &call.implementation {
            return sent.downcast_ref().cloned();
        }
        let registered = self.session.settings.external_functions.get(&call.function);
        let registered = registered.filter(|_| self.frame.sees_temporary_functions).cloned();
        self.uses_temporary |= registered.is_some();
        registered
    }

    pub(super) fn external_call(
        &mut self,
        function: &ExternalFunction,
        call: &Call,
        scope: Scope<'_>,
    ) -> Result<Typed> {
        let kind = if function.is_aggregate { FunctionKind::Aggregate } else { FunctionKind::Scalar };
        let aggregation = self.aggregation(call, Some(kind), scope)?;
        let (positional, _) = self.arguments(&Call::new("", call.arguments.clone()), scope)?;
        let mut fields: Vec<Typed> = vec!["".into(), true.into()];
        for (position, value) in positional.into_iter().enumerate() {
            fields.extend([position.to_string().as_str().into(), value]);
        }
        for (keyword, value) in &call.named_arguments {
            fields.extend([format!("={keyword}").as_str().into(), self.expr(value, scope)?]);
        }
        let mut arguments = self.rules.call("named_struct", fields)?;
        if let Some(aggregation) = aggregation {
            arguments = self.rules.aggregate("collect_list", vec![arguments], aggregation)?;
        }
        self.rules.call_udf(&function.udf, vec![arguments])
    }
}
