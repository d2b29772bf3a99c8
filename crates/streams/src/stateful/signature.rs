//! What a query's state depends on. It is kept in the flow's ledger, since state that another query made would give
//! wrong rows. It goes by the sources' columns, so renaming a result or editing a filter changes nothing.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use inlet_error::{Error, Result};
use inlet_values::type_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Signature {
    /// For each operator, the source columns and types of what it keeps.
    operators: Vec<String>,
    /// A hash of how that is computed. Another release may compute the same query in another way.
    formulas: u64,
    release: String,
    /// A hash of the query's text, if it has any.
    text: Option<u64>,
}

/// Where a value comes from.
#[derive(Clone)]
struct Origin {
    columns: BTreeSet<String>,
    formula: u64,
}

/// That of each computed column, by its identity.
#[derive(Default)]
struct Origins(HashMap<String, Origin>);

impl Signature {
    /// Notes that the query keeps some `values` of a plan's rows.
    pub(super) fn add(&mut self, what: &str, plan: &LogicalPlan, values: &[Expr]) -> Result<()> {
        let origins = Origins::of(plan)?;
        let mut described = Vec::new();
        for value in values {
            let value = value.clone().unalias();
            let Origin { columns, formula } = origins.trace(&value)?;
            self.formulas = hash((self.formulas, formula));
            let columns = Vec::from_iter(columns).join(" ");
            let data_type = match value.get_type(plan.schema())? {
                DataType::Decimal256(precision, scale) => format!("decimal({precision},{scale})"),
                other => type_name(&other),
            };
            described.push(match &value {
                Expr::AggregateFunction(call) => {
                    let distinct = if call.params.distinct { "DISTINCT " } else { "" };
                    format!("{}({distinct}{columns}) {data_type}", call.func.name())
                }
                _ => format!("{columns} {data_type}"),
            });
        }
        self.operators.push(format!("{what} ({})", described.join(", ")));
        Ok(())
    }

    /// What a ledger is to keep of it, given the query's text. It is null for a query without state.
    pub fn record(&self, sql: &str) -> Value {
        if self.operators.is_empty() {
            return Value::Null;
        }
        let text = (!sql.is_empty()).then(|| hash(sql));
        let release = env!("CARGO_PKG_VERSION").to_owned();
        serde_json::json!(Self { operators: self.operators.clone(), formulas: self.formulas, release, text })
    }
}

/// Refuses a query whose [record](Signature::record) does not go with the one that is `known`.
pub(crate) fn check_signature(known: &Value, record: &Value) -> Result<()> {
    let [known, own] = [known, record].map(|record| Signature::deserialize(record).unwrap_or_default());
    let listed = |operators: &[String]| if operators.is_empty() { "nothing".to_owned() } else { operators.join("; ") };
    let may_be_edited = known.release == own.release && (own.text.is_none() || known.text != own.text);
    let change = if known.operators != own.operators {
        format!("The query needs {}", listed(&own.operators))
    } else if may_be_edited && known.formulas != own.formulas {
        "The query computes some of those in another way".to_owned()
    } else {
        return Ok(());
    };
    let message = format!(
        "The stream's state has {}. {change}. A full refresh, or a new checkpoint, starts over.",
        listed(&known.operators)
    );
    Err(Error::request("STREAM_STATE_CHANGED", message))
}

impl Origins {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut values = Vec::new();
        plan.apply(|step| {
            if let LogicalPlan::Projection(step) = step {
                values.extend(&step.expr);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut origins = Self::default();
        for value in values.into_iter().rev() {
            if let Expr::Alias(alias) = value {
                origins.0.insert(alias.name.clone(), origins.trace(&alias.expr)?);
            }
        }
        Ok(origins)
    }

    fn of_column(&self, identity: &str) -> Origin {
        self.0.get(identity).cloned().unwrap_or_else(|| {
            let name = identity.split('#').next().unwrap_or_default().to_lowercase();
            Origin { formula: hash(&name), columns: BTreeSet::from([name]) }
        })
    }

    fn trace(&self, value: &Expr) -> Result<Origin> {
        let value = value.clone().unalias_nested().data;
        if let Expr::Column(column) = &value {
            return Ok(self.of_column(&column.name));
        }
        let mut columns = BTreeSet::new();
        let formula = value.transform_up(|part| match &part {
            Expr::Column(column) => {
                let origin = self.of_column(&column.name);
                columns.extend(origin.columns);
                Ok(Transformed::yes(lit(origin.formula)))
            }
            // It may be the time at which the step began.
            Expr::Literal(value, _) if value.data_type().is_temporal() => Ok(Transformed::yes(lit("a time"))),
            _ => Ok(Transformed::no(part)),
        })?;
        // Identities, such as those of a lambda's parameters, depend on the rest of the query.
        let printed = formula.data.to_string();
        let parts: Vec<_> = printed.split('#').map(|part| part.trim_start_matches(char::is_numeric)).collect();
        Ok(Origin { columns, formula: hash(parts) })
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
