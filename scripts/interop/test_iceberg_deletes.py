"""Delete files. No library here writes them, so they are made from the specification, and PyIceberg confirms the kinds
that it reads."""

import json
import struct
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable
from pyroaring import BitMap

POSITIONS, EQUALITY = 1, 2


def read_avro(uri):
    with open(uri.removeprefix("file://"), "rb") as file:
        reader = fastavro.reader(file)
        return (
            list(reader),
            reader.writer_schema,
            {k: v for k, v in reader.metadata.items() if not k.startswith("avro")},
        )


def write_avro(path, rows, schema, header):
    with path.open("wb") as file:
        fastavro.writer(file, schema, rows, codec="deflate", metadata=header)


def commit_deletes(folder, write):
    """`write` is given the URI of the data file of partition `a` and a path, and gives the delete file's facts."""
    number = int((folder / "metadata/version-hint.text").read_text())
    metadata = json.loads((folder / f"metadata/v{number}.metadata.json").read_text())
    parent, sequence = metadata["snapshots"][-1], metadata["last-sequence-number"] + 1
    manifests, list_schema, list_header = read_avro(parent["manifest-list"])
    entries, schema, header = read_avro(manifests[0]["manifest_path"])
    [data] = [entry["data_file"] for entry in entries if "part=a" in entry["data_file"]["file_path"]]
    path, manifest, listing = (folder / f"metadata/{name}" for name in ["deletes", "deletes.avro", "list.avro"])
    facts = write(data["file_path"], path)
    stats = dict.fromkeys(["value_counts", "null_value_counts", "lower_bounds", "upper_bounds"])
    own = data | stats | {"file_path": f"file://{path}", "file_size_in_bytes": path.stat().st_size} | facts
    write_avro(manifest, [{"status": 1, "snapshot_id": 7, "data_file": own}], schema, header | {"content": "deletes"})
    listed = manifests[0] | {
        "manifest_path": f"file://{manifest}",
        "manifest_length": manifest.stat().st_size,
        "content": 1,
    }
    listed |= {
        "sequence_number": sequence,
        "min_sequence_number": sequence,
        "added_snapshot_id": 7,
        "first_row_id": None,
    }
    write_avro(listing, [*manifests, listed], list_schema, list_header)
    snapshot = {"snapshot-id": 7, "parent-snapshot-id": parent["snapshot-id"], "sequence-number": sequence}
    metadata["snapshots"].append(
        parent | snapshot | {"manifest-list": f"file://{listing}", "summary": {"operation": "delete"}}
    )
    metadata["refs"]["main"]["snapshot-id"] = metadata["current-snapshot-id"] = 7
    (folder / f"metadata/v{number + 1}.metadata.json").write_text(
        json.dumps(metadata | {"last-sequence-number": sequence})
    )
    (folder / "metadata/version-hint.text").write_text(str(number + 1))


def parquet(path, columns):
    fields = [pa.field(name, kind, metadata={"PARQUET:field_id": str(id)}) for name, id, kind, _ in columns]
    pq.write_table(pa.table([values for *_, values in columns], pa.schema(fields)), path)


def by_position(data, path):
    parquet(path, [("file_path", 2147483546, pa.string(), [data] * 2), ("pos", 2147483545, pa.int64(), [0, 2])])
    return {"content": POSITIONS, "record_count": 2}


def by_equality(data, path):
    # The row with the id 4 is in another partition, and so stays.
    parquet(path, [("an old name", 1, pa.int32(), [1, None, 4])])
    return {"content": EQUALITY, "record_count": 3, "equality_ids": [1]}


def by_vector(data, path):
    vector = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + BitMap([0, 2]).serialize()
    blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    about = {
        "type": "deletion-vector-v1",
        "fields": [],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": 4,
        "length": len(blob),
    }
    footer = json.dumps(
        {"blobs": [about | {"properties": {"referenced-data-file": data, "cardinality": "2"}}]}
    ).encode()
    path.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1")
    place = {"referenced_data_file": data, "content_offset": 4, "content_size_in_bytes": len(blob)}
    return {"content": POSITIONS, "record_count": 2, "file_format": "PUFFIN"} | place


def theirs(folder):
    return sorted(StaticTable.from_metadata(str(folder)).scan().to_arrow()["id"].to_pylist())


@pytest.mark.parametrize(("version", "write"), [(2, by_position), (2, by_equality), (3, by_vector)])
def test_deleted_rows_stay_deleted(inlet, version, write):
    folder, ids = inlet.home / "t", "SELECT id FROM t ORDER BY 1"
    inlet.run(
        f"""CREATE TABLE t USING iceberg PARTITIONED BY (part) LOCATION 't' TBLPROPERTIES ('format-version' = {version})
        AS SELECT * FROM VALUES (1, 'a'), (2, 'a'), (NULL, 'a'), (3, 'a'), (4, 'b') v(id, part)"""
    )
    commit_deletes(folder, write)
    assert inlet.rows(ids) == [(2,), (3,), (4,)]
    assert write is by_equality or theirs(folder) == [2, 3, 4]
    assert inlet.rows("SELECT id, _metadata.row_index FROM t WHERE id = 3 OR id IS NULL") == [(3, 3)]

    # Deletes do not reach rows that come later, and a rewritten file does not get its deleted rows back.
    inlet.run("INSERT INTO t VALUES (1, 'a'); UPDATE t SET id = 30 WHERE id = 3")
    assert inlet.rows(f"{ids}; SELECT count(*) FROM t VERSION AS OF 0") == [(1,), (2,), (4,), (30,), (5,)]
    assert write is by_equality or theirs(folder) == [1, 2, 4, 30]


def test_a_variant_makes_version_3(inlet):
    (inlet.home / "in.json").write_text('{"id": 1}')
    inlet.run("CREATE TABLE t (id INT) USING iceberg LOCATION 't'")
    inlet.run(
        """COPY INTO t FROM (SELECT *, _object_metadata, parse_json('[1.25]') v FROM 'in.json') FILEFORMAT = JSON
        COPY_OPTIONS ('mergeSchema' = 'true')"""
    )
    metadata = json.loads((inlet.home / "t/metadata/v2.metadata.json").read_text())
    assert (metadata["format-version"], metadata["next-row-id"], metadata["schemas"][-1]["fields"][2]["type"]) == (
        3,
        1,
        "variant",
    )
    assert inlet.rows("SELECT to_json(v), typeof(_object_metadata.tags) FROM t") == [("[1.25]", "variant")]
    [file] = (inlet.home / "t/data").glob("part-*")
    assert "(Variant" in str(pq.ParquetFile(file).schema)
    with pytest.raises(Exception, match="variant"):
        theirs(inlet.home / "t")


def test_an_unknown_format_version_is_refused(inlet):
    inlet.run("CREATE TABLE t (id INT) USING iceberg LOCATION 't'")
    file = inlet.home / "t/metadata/v1.metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format-version": 4}))
    assert "version 4" in inlet.error("SELECT * FROM t")
