//! Streams text files into a Delta table, together with both hidden columns.

use datafusion_inlet::datafusion::execution::SessionStateBuilder;
use datafusion_inlet::datafusion::prelude::SessionContext;
use datafusion_inlet::{Inlet, SessionContextExt, SessionStateBuilderExt, Trigger};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", stream().await?);
    Ok(())
}

async fn stream() -> Result<String, Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::create_dir(path("landing"))?;
    std::fs::write(path("landing/greeting.txt"), "hello\nworld\n")?;
    let state = SessionStateBuilder::new().with_default_features().with_inlet(Inlet::new(path("warehouse"))).build();
    let session = SessionContext::new_with_state(state).inlet();

    // The second run finds nothing new.
    for _ in 0..2 {
        session
            .read_stream()
            .format("cloudFiles")
            .option("cloudFiles.format", "text")
            .option("cloudFiles.schemaLocation", path("schema"))
            .option("header", true)
            .load(&path("landing"))?
            .select_expr(&["*", "_metadata as md", "_object_metadata as obj_md"])?
            .write_stream()
            .format("delta")
            .option("checkpointLocation", path("checkpoint"))
            .trigger(Trigger::Once)
            .start(&path("lines"))
            .await?
            .await_termination()
            .await?;
    }

    let lines =
        session.read().format("delta").load(&path("lines")).await?.select_expr(&["value", "md", "obj_md"]).await?;
    let shown =
        lines.select_expr(&["value", "md.file_name", "md.file_size", "obj_md.etag IS NOT NULL AS has_etag"]).await?;
    Ok(shown.to_dataframe()?.to_string().await?)
}

#[tokio::test]
async fn each_line_is_loaded_once_with_its_file() -> Result<(), Box<dyn std::error::Error>> {
    let table = stream().await?;
    let rows: Vec<_> = table.lines().filter(|line| line.contains(".txt")).map(|line| line.replace(' ', "")).collect();
    assert_eq!(rows, ["|hello|greeting.txt|12|true|", "|world|greeting.txt|12|true|"]);
    Ok(())
}
