//! Generates the messages and the service of Spark Connect.

use prost::Message;
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorSet};

/// Plans nest these far more deeply than prost decodes. As bytes, which are the same on the wire, they are decoded a
/// level at a time by code that counts the levels.
const DECODED_LATER: [&str; 2] = [".spark.connect.Relation", ".spark.connect.Expression"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut protocol = FileDescriptorSet::decode(&include_bytes!("proto/spark-connect.binpb")[..])?;
    protocol.file.iter_mut().flat_map(|file| &mut file.message_type).for_each(leave_as_bytes);
    tonic_prost_build::configure()
        .build_client(false)
        .bytes(".")
        .btree_map(".")
        .emit_rerun_if_changed(false)
        .compile_fds(protocol)?;
    println!("cargo::rerun-if-changed=proto/spark-connect.binpb");
    Ok(())
}

fn leave_as_bytes(message: &mut DescriptorProto) {
    for field in message.field.iter_mut().filter(|field| DECODED_LATER.contains(&field.type_name())) {
        field.set_type(Type::Bytes);
        field.type_name = None;
    }
    message.nested_type.iter_mut().for_each(leave_as_bytes);
}
