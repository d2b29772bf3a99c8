//! `spark.conf`.

use inlet::FrontEnd;
use inlet_error::{Error, Result};
use inlet_plan::Statement;

use crate::proto::config_request::operation::OpType;
use crate::proto::{KeyValue, required};

/// The settings that clients read for themselves.
const CLIENT_DEFAULTS: &[(&str, &str)] = &[
    ("spark.connect.session.planCompression.defaultAlgorithm", "NONE"),
    ("spark.connect.session.planCompression.threshold", "-1"),
    ("spark.sql.connect.serverStacktrace.enabled", "false"),
    ("spark.sql.execution.arrow.maxRecordsPerBatch", "10000"),
    ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.fallback.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.selfDestruct.enabled", "false"),
    ("spark.sql.execution.arrow.useLargeVarTypes", "false"),
    ("spark.sql.execution.pandas.convertToArrowArraySafely", "true"),
    ("spark.sql.execution.pandas.inferPandasDictAsMap", "false"),
    ("spark.sql.execution.pandas.structHandlingMode", "legacy"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.arrow.enabled", "false"),
    ("spark.sql.execution.pythonUDTF.arrow.enabled", "false"),
    ("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false"),
    ("spark.sql.pyspark.jvmStacktrace.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled", "false"),
    ("spark.sql.repl.eagerEval.enabled", "false"),
    ("spark.sql.repl.eagerEval.maxNumRows", "20"),
    ("spark.sql.repl.eagerEval.truncate", "20"),
    ("spark.sql.session.localRelationBatchOfChunksSizeBytes", "268435456"),
    ("spark.sql.session.localRelationCacheThreshold", "16777216"),
    ("spark.sql.session.localRelationChunkSizeBytes", "16777216"),
    ("spark.sql.session.localRelationChunkSizeRows", "1000000"),
    ("spark.sql.session.localRelationSizeLimit", "3221225472"),
    ("spark.sql.shuffle.partitions", "200"),
];

/// Takes out of a session builder's settings any wish to turn ANSI off, and gives a warning for it. dbt-spark always has
/// one, and its users cannot change that.
pub(crate) fn keep_ansi(request: &mut Option<OpType>) -> Vec<String> {
    let Some(OpType::Set(set)) = request.as_mut().filter(|request| matches!(request, OpType::Set(set) if set.silent()))
    else {
        return Vec::new();
    };
    let turns_off =
        |pair: &mut KeyValue| pair.key == "spark.sql.ansi.enabled" && pair.value().eq_ignore_ascii_case("false");
    let warning =
        "spark.sql.ansi.enabled stays true. A cast or a sum that does not fit is an error, and size(NULL) is NULL.";
    set.pairs.extract_if(.., turns_off).map(|_| warning.to_owned()).collect()
}

/// The keys and values that a request asks for.
pub(crate) async fn answer(engine: &FrontEnd, request: Option<OpType>) -> Result<Vec<KeyValue>> {
    let with_value = |key: String| KeyValue { value: value_of(engine, &key), key };
    match required(request, "an operation on settings")? {
        OpType::Set(set) => {
            for KeyValue { key, value } in set.pairs {
                engine.session().set(&key, &required(value, "a setting's value")?)?;
            }
            Ok(Vec::new())
        }
        OpType::Unset(unset) => {
            for key in unset.keys {
                engine.run(Statement::Reset(Some(key))).await?;
            }
            Ok(Vec::new())
        }
        OpType::Get(get) => get.keys.into_iter().map(with_value).map(with_required_value).collect(),
        OpType::GetOption(get) => Ok(get.keys.into_iter().map(with_value).collect()),
        OpType::GetWithDefault(get) => {
            let or_default = |KeyValue { key, value }| KeyValue { value: engine.setting(&key).or(value), key };
            Ok(get.pairs.into_iter().map(or_default).collect())
        }
        OpType::GetAll(get) => {
            let within = |(key, value): (String, String)| {
                Some(KeyValue { key: key.strip_prefix(get.prefix())?.to_owned(), value: Some(value) })
            };
            Ok(engine.given_settings().into_iter().filter_map(within).collect())
        }
        OpType::IsModifiable(asked) => {
            let is_known = |key: String| KeyValue { value: Some(value_of(engine, &key).is_some().to_string()), key };
            Ok(asked.keys.into_iter().map(is_known).collect())
        }
    }
}

fn value_of(engine: &FrontEnd, key: &str) -> Option<String> {
    let default = || CLIENT_DEFAULTS.iter().find(|(known, _)| *known == key).map(|(_, value)| (*value).to_owned());
    engine.setting(key).or_else(default)
}

fn with_required_value(setting: KeyValue) -> Result<KeyValue> {
    match setting.value {
        Some(_) => Ok(setting),
        None => Err(Error::request("SQL_CONF_NOT_FOUND", format!("The setting {} has no value.", setting.key))),
    }
}
