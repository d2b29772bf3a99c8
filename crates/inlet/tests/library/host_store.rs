use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{Attribute, Attributes, ObjectStore};
use datafusion_inlet::{Error, Object, Result, TagSource, Tags};

use crate::fixture::Fixture;

/// Tags each file with its own name, but knows nothing of `b.json`.
#[derive(Debug)]
struct Names;

#[async_trait]
impl TagSource for Names {
    async fn tags(&self, object: &Object) -> Result<Tags> {
        match object.location.name() {
            "b.json" => Err(Error::request("PERMISSION_DENIED", "Not for you.")),
            name => Ok(Tags::from([("name".to_owned(), name.to_owned())])),
        }
    }
}

async fn with_files(fixture: Fixture) -> Fixture {
    let store = Arc::new(InMemory::new());
    for (name, row) in [("in/a.json", r#"{"id": 1}"#), ("in/b.json", r#"{"id": 2}"#)] {
        let attributes = Attributes::from_iter([
            (Attribute::ContentType, "application/json"),
            (Attribute::Metadata("batch".into()), "7"),
        ]);
        store.put_opts(&name.into(), row.into(), attributes.into()).await.unwrap();
    }
    fixture.ctx.register_object_store(ObjectStoreUrl::parse("mem://own").unwrap().as_ref(), store);
    fixture
}

#[tokio::test]
async fn a_hosts_store_gives_what_its_trait_can() {
    let fixture = with_files(Fixture::new()).await;
    let query = "SELECT m.mime_type, m.user_metadata, m.system_metadata:`Content-Length`::INT, m.tags
                 FROM (SELECT _object_metadata AS m FROM json.`mem://own/in/a.json`)";
    assert_eq!(fixture.run(query).await, [r#"application/json {"batch":"7"} 9 NULL"#]);
}

#[tokio::test]
async fn a_host_can_supply_tags_and_hold_the_table() {
    let fixture =
        with_files(Fixture::with(SessionStateBuilder::new(), |inlet| inlet.with_tag_source(Arc::new(Names)))).await;
    let script = "CREATE TABLE t (id INT, name STRING) LOCATION 'mem://own/t';
                  COPY INTO t FROM (SELECT id, _object_metadata.tags:name::STRING FROM 'mem://own/in') FILEFORMAT = JSON;
                  SELECT * FROM t ORDER BY id";
    assert_eq!(fixture.run(script).await, ["1 a.json", "2 NULL"]);
    let metric = "SELECT operationMetrics['numFilesWithUnreadTags'] FROM (DESCRIBE HISTORY t LIMIT 1)";
    assert_eq!(fixture.run(metric).await, ["1"]);
}
