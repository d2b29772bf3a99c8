//! Plans as bytes, for a host's own cluster.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::{ExecutionPlanProperties, common};
use datafusion_inlet::cluster::Codec;
use datafusion_inlet::testing::sqllogictest::{DefaultColumnType, Record, parse_file};
use datafusion_inlet::{Printer, SessionContextExt};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;

use crate::fixture::Fixture;

#[tokio::test]
async fn each_partition_of_a_scan_can_run_on_another_machine() {
    let config = datafusion::prelude::SessionConfig::new().with_target_partitions(3);
    let fixture = Fixture::with(datafusion::execution::SessionStateBuilder::new().with_config(config), |inlet| inlet);
    for n in 0..4 {
        fixture.file(&format!("{n}.json"), format!("{{\"n\": {n}}}{}", " ".repeat(3000)));
    }
    let query = format!("SELECT concat(n / 2, ' ', _metadata.file_name) FROM json.`{}`", fixture.path("*.json"));
    let frame = fixture.ctx.inlet().sql(&format!("SET inlet.read.blockSize = 4k; {query}")).await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    assert_eq!(plan.output_partitioning().partition_count(), 3);
    let bytes = physical_plan_to_bytes_with_extension_codec(plan, &Codec).unwrap();
    let mut rows = Vec::new();
    for partition in 0..3 {
        let elsewhere = Arc::new(TaskContext::default());
        let plan = physical_plan_from_bytes_with_extension_codec(&bytes, &elsewhere, &Codec).unwrap();
        for batch in common::collect(plan.execute(partition, elsewhere).unwrap()).await.unwrap() {
            rows.extend(
                (0..batch.num_rows()).map(|row| Printer::default().text(batch.column(0), row).unwrap().unwrap()),
            );
        }
    }
    assert_eq!(rows, ["0.0 0.json", "0.5 1.json", "1.0 2.json", "1.5 3.json"]);
}

#[tokio::test]
async fn the_functions_that_the_sql_tests_call_come_back_the_same() {
    let fixture = Fixture::new();
    let mut same = BTreeSet::new();
    let mut different = BTreeSet::new();
    let mut check = |expr: &Expr| {
        // The optimizer replaces `row_position` before any plan is sent.
        if let Expr::ScalarFunction(call) = expr
            && call.name() != "row_position"
        {
            let mut bytes = Vec::new();
            let back =
                Codec.try_encode_udf(&call.func, &mut bytes).and_then(|()| Codec.try_decode_udf(call.name(), &bytes));
            match back {
                Ok(back) if back == call.func => same.insert(call.name().to_owned()),
                other => different.insert(format!("{}: {:?}", call.name(), other.err().map(|error| error.to_string()))),
            };
        }
        Ok(TreeNodeRecursion::Continue)
    };
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sql-tests/spark").read_dir().unwrap() {
        for record in parse_file::<DefaultColumnType>(file.unwrap().path()).unwrap() {
            if let Record::Query { sql, .. } = record
                && let Ok(frame) = fixture.ctx.inlet().plan(&sql).await
            {
                frame.logical_plan().apply(|node| node.apply_expressions(|expr| expr.apply(&mut check))).unwrap();
            }
        }
    }
    assert_eq!(different, BTreeSet::new());
    assert!(same.len() > 200, "{}", same.len());
}
