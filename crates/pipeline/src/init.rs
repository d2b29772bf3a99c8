//! A small pipeline to start from.

use std::path::Path;

use inlet_error::{Error, Kind, Result};

const EVENTS: &str = "CREATE OR REFRESH STREAMING TABLE events (
  CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW
) AS
SELECT *, _metadata.file_name AS source
FROM STREAM read_files('${pipeline.root}/landing', format => 'csv');

CREATE OR REFRESH MATERIALIZED VIEW events_by_kind AS
SELECT kind, count(*) AS events FROM events GROUP BY kind;
";

/// Makes a new `folder` with a pipeline of its name.
pub fn init(folder: &Path) -> Result<()> {
    let name = serde_json::json!(folder.file_name().unwrap_or_default().to_string_lossy());
    let spec =
        format!("name: {name}\nstorage: pipeline-storage\nlibraries:\n  - glob:\n      include: transformations/**\n");
    let files = [
        ("spark-pipeline.yml", spec.as_str()),
        ("transformations/events.sql", EVENTS),
        ("landing/first.csv", "id,kind\n1,click\n2,view\n3,click\n"),
    ];
    let write = |(name, text): (&str, &str)| {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| std::fs::write(&path, text))
    };
    let failed =
        |error| Error::new(Kind::Environment, "STORAGE_ERROR", format!("Cannot create {}: {error}.", folder.display()));
    std::fs::create_dir(folder).and_then(|()| files.into_iter().try_for_each(write)).map_err(failed)
}
