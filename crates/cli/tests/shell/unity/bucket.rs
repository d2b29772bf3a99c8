//! As much of S3, Google Cloud Storage and Azure Blob Storage as tables need.

use std::collections::{BTreeMap, BTreeSet};

use crate::web::{Reply, Request};

const MODIFIED: &str = "Thu, 01 Jan 2026 00:00:00 GMT";

#[derive(Default)]
pub struct Bucket(pub BTreeMap<String, Vec<u8>>);

/// The credential in a request, in the form of any cloud.
pub fn credential(request: &Request) -> &str {
    let bearer = request.header("authorization").strip_prefix("Bearer ");
    request.query.get("sig").map(String::as_str).or(bearer).unwrap_or(request.header("x-amz-security-token"))
}

impl Bucket {
    pub fn answer(&mut self, key: &str, request: &Request) -> Reply {
        let is_exclusive =
            request.header("if-none-match") == "*" || request.header("x-goog-if-generation-match") == "0";
        let mut reply = match (request.method.as_str(), self.0.get(key)) {
            ("GET", _) if key.is_empty() => self.list(request),
            ("PUT", Some(_)) if is_exclusive => Reply::new(412, ""),
            ("PUT", _) => {
                self.0.insert(key.to_owned(), request.body.clone());
                Reply::new(200, "")
            }
            ("GET" | "HEAD", Some(content)) => {
                match request.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-')) {
                    Some((first, last)) => {
                        let headers = vec![("content-range", format!("bytes {first}-{last}/{}", content.len()))];
                        let range = first.parse().unwrap()..=last.parse().unwrap();
                        Reply { status: 206, headers, body: content[range].to_vec() }
                    }
                    None => Reply { body: content.clone(), ..Reply::new(200, "") },
                }
            }
            _ => Reply::new(404, ""),
        };
        let facts =
            [("etag", "\"1\""), ("last-modified", MODIFIED), ("content-type", "text/csv"), ("x-amz-meta-owner", "crm")];
        reply.headers.extend(facts.map(|(name, value)| (name, value.to_owned())));
        reply
    }

    fn list(&self, request: &Request) -> Reply {
        let given = |name| request.query.get(name).map_or("", String::as_str);
        let is_azure = request.query.contains_key("restype");
        let entry = |(key, content): (&String, &Vec<u8>)| {
            let size = content.len();
            let within = key.strip_prefix(given("prefix"))?;
            Some(match (within.split_once('/').filter(|_| given("delimiter") == "/"), is_azure) {
                (Some((folder, _)), false) => {
                    format!("<CommonPrefixes><Prefix>{}{folder}/</Prefix></CommonPrefixes>", given("prefix"))
                }
                (Some((folder, _)), true) => {
                    format!("<BlobPrefix><Name>{}{folder}/</Name></BlobPrefix>", given("prefix"))
                }
                (None, false) => format!(
                    "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified><ETag>\"1\"</ETag></Contents>"
                ),
                (None, true) => format!(
                    "<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified><Etag>\"1\"</Etag><Content-Length>{size}</Content-Length>\
                     <Content-Type>text/csv</Content-Type></Properties></Blob>"
                ),
            })
        };
        let entries = self
            .0
            .iter()
            .filter(|(key, _)| key.as_str() > given("start-after") && key.as_str() >= given("startFrom"))
            .filter_map(entry);
        let entries: String = entries.collect::<BTreeSet<_>>().into_iter().collect();
        Reply::new(
            200,
            if is_azure {
                format!("<EnumerationResults><Blobs>{entries}</Blobs></EnumerationResults>")
            } else {
                format!("<ListBucketResult>{entries}</ListBucketResult>")
            },
        )
    }
}
