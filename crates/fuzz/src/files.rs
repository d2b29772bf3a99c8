//! The targets that read a file. The first byte chooses the options and the columns.

use std::sync::{Arc, LazyLock};

use futures::TryStreamExt;
use inlet_error::Result;
use inlet_files::{Columns, EntryPoint, Environment, FileFormat, FileSource, LogObserver, ReadRequest};
use inlet_storage::{Location, Selection, Store};
use inlet_values::{Printer, list_of, timestamp_type};
use object_store::memory::InMemory;
use tokio::runtime::{Builder, Runtime};

use arrow::datatypes::{DataType, Field};

const PATH: &str = "s3://fuzz/file";
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());

type Options<'a> = &'a [(&'a str, &'a str)];

/// CSV. Reading by columns gives what reading by records does, which a limit on fields brings about.
pub fn csv(input: &[u8]) {
    let choices = [("header", "true"), ("sep", ";"), ("nullValue", "NA"), ("escape", "\\"), ("mode", "PERMISSIVE")];
    let by_records = read("csv", input, &choices, &[("maxCharsPerColumn", "1000000")]);
    assert_eq!(read("csv", input, &choices, &[]), by_records);
}

/// JSON, likewise.
pub fn json(input: &[u8]) {
    let flags = ["allowComments", "allowUnquotedFieldNames", "inferTimestamp"].map(|flag| (flag, "true"));
    let choices = [&flags[..], &[("singleVariantColumn", "v"), ("mode", "PERMISSIVE")]].concat();
    assert_eq!(read("json", input, &choices, &[]), read("json", input, &choices, &[("maxNumLen", "1000")]));
}

/// XML.
pub fn xml(input: &[u8]) {
    let choices = [("excludeAttribute", "true"), ("ignoreNamespace", "true"), ("mode", "PERMISSIVE")];
    read("xml", input, &choices, &[("rowTag", "r")]);
}

fn declared() -> Vec<Field> {
    use DataType::{Boolean, Date32, Decimal128, Float64, Int32, Utf8};
    let types = [Int32, Float64, Decimal128(9, 2), Boolean, Date32, timestamp_type(), Utf8, list_of(Int32)];
    ('a'..).zip(types).map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// The values, or nothing if the file is refused.
fn read(format: &str, input: &[u8], choices: Options<'_>, given: Options<'_>) -> Option<Vec<Option<String>>> {
    let (&choice, text) = input.split_first()?;
    let chosen = choices.iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1).map(|(_, option)| option);
    let options: Vec<_> = chosen.chain(given).map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let infers = choice >> 5 & 1 == 1 || options.iter().any(|(key, _)| key == "singleVariantColumn");
    let values = async {
        let store = Store::new(Arc::new(InMemory::new()));
        store.create(&Location::parse(PATH)?, text.to_vec().into()).await?;
        let block_size = if choice >> 6 & 1 == 1 { 300 } else { 1 << 20 };
        let request = ReadRequest {
            store,
            selection: Selection::parse(PATH)?,
            format: Some(FileFormat::named(format)?),
            entry: EntryPoint::ReadFiles { inferring: infers },
            options: &options,
            zone: None,
            environment: Environment { block_size, ..Environment::new(Arc::new(LogObserver)) },
            declared: Vec::new(),
        };
        let columns = if infers { Columns::Inferred(Vec::new()) } else { Columns::Declared(declared()) };
        let mut batches = FileSource::open(request).await?.table(columns).await?.read().await?;
        let mut values = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            for (row, column) in
                (0..batch.num_rows()).flat_map(|row| batch.columns().iter().map(move |column| (row, column)))
            {
                values.push(Printer::default().text(column, row)?);
            }
        }
        Result::Ok(values)
    };
    // A scan reports a decoder's panic as damage.
    let is_our_fault =
        |error: &inlet_error::Error| error.class() == "INTERNAL_ERROR" || error.message().ends_with("it is damaged.");
    RUNTIME.block_on(values).inspect_err(|error| assert!(!is_our_fault(error), "{error}")).ok()
}
