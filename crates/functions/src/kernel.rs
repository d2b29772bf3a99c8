//! A DataFusion function made of a closure over arrays, with its types already settled.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use inlet_error::Result;

use crate::{Recipe, Typed};

/// It is given the arguments and the number of rows.
pub(crate) type Run = Arc<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync>;

pub(crate) struct Kernel {
    /// The function and its time zone, and for people a sketch of its `constants`.
    pub name: String,
    /// What else the closure has captured. Two kernels are the same only if these are.
    pub constants: Vec<Expr>,
    pub result: DataType,
    /// Whether some values make it fail.
    pub is_fallible: bool,
    pub recipe: Recipe,
    /// Whether a constant argument is handed over as an array of one value, rather than repeated for each row.
    pub takes_constants: bool,
    parameters: Vec<DataType>,
    signature: Signature,
    run: Run,
}

impl Kernel {
    pub fn new(name: String, result: DataType, is_fallible: bool, recipe: Recipe, run: Run) -> Self {
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
        Self {
            name,
            constants: Vec::new(),
            parameters: Vec::new(),
            result,
            is_fallible,
            recipe,
            takes_constants: false,
            signature,
            run,
        }
    }

    pub fn over(mut self, arguments: Vec<Typed>) -> Typed {
        self.parameters = arguments.iter().map(|argument| argument.data_type.clone()).collect();
        let data_type = self.result.clone();
        Typed::new(
            ScalarUDF::new_from_impl(self).call(arguments.into_iter().map(|argument| argument.expr).collect()),
            data_type,
        )
    }

    pub fn of(expr: &Expr) -> Option<&Self> {
        match expr {
            Expr::ScalarFunction(call) => call.func.inner().downcast_ref(),
            _ => None,
        }
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let is_constant =
            call.number_rows > 0 && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { call.number_rows };
        // The optimizer tries a condition on NULLs of no type, to learn whether it rejects them.
        let array = |(argument, parameter): (&ColumnarValue, _)| match argument.data_type() {
            DataType::Null => Ok(new_null_array(parameter, rows)),
            _ if let (ColumnarValue::Scalar(constant), true) = (argument, self.takes_constants) => alone(constant),
            _ => argument.to_array(rows),
        };
        let arguments = call.args.iter().zip(&self.parameters).map(array).collect::<Result<Vec<_>, _>>()?;
        let result = (self.run)(&arguments, rows)?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}

/// An array of one value. A string has some bytes after it, which makes it quicker to copy.
fn alone(constant: &ScalarValue) -> datafusion::common::Result<ArrayRef> {
    match constant {
        ScalarValue::Utf8(Some(text)) => {
            Ok(Arc::new(StringArray::from(vec![text.as_str(), &" ".repeat(64)]).slice(0, 1)))
        }
        other => other.to_array(),
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.constants, &self.result) == (&other.name, &other.constants, &other.result)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    /// DataFusion takes two calls for the same if their hashes and names are, so all of it counts.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.constants, &self.result).hash(state);
    }
}
