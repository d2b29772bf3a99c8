//! inlet inside a plain DataFusion program that has a table and a function of its own.
//!
//! Run it with `cargo run --example embed`.

use std::sync::Arc;

use datafusion_inlet::datafusion::arrow::array::StringArray;
use datafusion_inlet::datafusion::arrow::datatypes::DataType;
use datafusion_inlet::datafusion::common::cast::as_string_array;
use datafusion_inlet::datafusion::execution::SessionStateBuilder;
use datafusion_inlet::datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion_inlet::datafusion::prelude::SessionContext;
use datafusion_inlet::{Inlet, SessionContextExt, SessionStateBuilderExt};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("sales.csv").display().to_string();
    std::fs::write(&file, "shop,amount\n1,10\n2,25\n")?;

    let inlet = Inlet::new(folder.path().join("warehouse"));
    let ctx =
        SessionContext::new_with_state(SessionStateBuilder::new().with_default_features().with_inlet(inlet).build());
    ctx.register_udf(shout());
    ctx.sql("CREATE TABLE shops (id INT, city TEXT) AS VALUES (1, 'Delft'), (2, 'Ghent')").await?;

    println!("Through inlet's SQL, joined to the host's table:");
    let query = "SELECT shout(city) AS city, amount, sales._metadata.file_name
                 FROM read_files(:file) AS sales JOIN shops ON shop = id ORDER BY city";
    ctx.inlet().with_parameter("file", &file).sql(query).await?.show().await?;

    println!("Through the reader:");
    let sales = ctx.inlet().read().format("csv").option("header", true).load(&file).await?;
    sales.select_expr(&["*", "_metadata.file_name"]).await?.to_dataframe()?.show().await?;

    println!("Through the host's own SQL:");
    ctx.register_table("sales", Arc::new(sales.provider()?.with_hidden_columns()))?;
    ctx.sql("SELECT amount, _metadata['file_name'] AS file_name FROM sales").await?.show().await?;
    Ok(())
}

fn shout() -> ScalarUDF {
    let run = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let loud: StringArray = as_string_array(&arrays[0])?.iter().map(|text| text.map(str::to_uppercase)).collect();
        Ok(ColumnarValue::Array(Arc::new(loud)))
    };
    create_udf("shout", vec![DataType::Utf8], DataType::Utf8, Volatility::Immutable, Arc::new(run))
}
