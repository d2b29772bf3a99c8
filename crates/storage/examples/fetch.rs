//! Lists and fetches a prefix of an S3 bucket with `object_store` alone, for the benchmark to compare a load with.
//!
//! `fetch BUCKET PREFIX AT_ONCE` prints the seconds that each step took. The `AWS_` variables say where the bucket is.

use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, ObjectStoreExt};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [bucket, prefix, at_once] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("Usage: fetch BUCKET PREFIX AT_ONCE".into());
    };
    let store = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
    let started = Instant::now();
    let files: Vec<_> = store.list(Some(&prefix.as_str().into())).try_collect().await?;
    let listed = started.elapsed();
    let fetches = stream::iter(&files).map(async |file| store.get(&file.location).await?.bytes().await);
    fetches.buffer_unordered(at_once.parse()?).try_for_each(async |_| Ok(())).await?;
    println!("{} {}", listed.as_secs_f64(), (started.elapsed() - listed).as_secs_f64());
    Ok(())
}
