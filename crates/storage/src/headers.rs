//! What a store says about an object along with its bytes.

use std::collections::BTreeMap;

use http::HeaderMap;
use object_store::{Attribute, GetResult};

use crate::Object;

const USER_PREFIXES: [&str; 3] = ["x-amz-meta-", "x-ms-meta-", "x-goog-meta-"];
const PROVIDER_PREFIXES: [&str; 3] = ["x-amz-", "x-ms-", "x-goog-"];
const STANDARD: [&str; 9] = [
    "Cache-Control",
    "Content-Disposition",
    "Content-Encoding",
    "Content-Language",
    "Content-MD5",
    "Content-Type",
    "ETag",
    "Expires",
    "Last-Modified",
];
/// Providers' headers that describe the request, or that only some kinds of request get.
const OF_THE_REQUEST: [&str; 15] = [
    "x-amz-bucket-region",
    "x-amz-id-2",
    "x-amz-request-charged",
    "x-amz-request-id",
    "x-amz-server-side-encryption-customer-key-md5",
    "x-amz-tagging-count",
    "x-ms-access-tier",
    "x-ms-access-tier-change-time",
    "x-ms-access-tier-inferred",
    "x-ms-client-request-id",
    "x-ms-content-crc64",
    "x-ms-last-access-time",
    "x-ms-request-id",
    "x-ms-tag-count",
    "x-ms-version",
];

/// An object's content type and metadata.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers {
    /// The content type.
    pub mime_type: Option<String>,
    /// What the producer set, without the provider's prefix.
    pub user: BTreeMap<String, String>,
    /// What the store keeps about the whole object.
    pub system: BTreeMap<String, String>,
    /// Whether the user must not see `user` and `system`, as in storage that a catalog manages.
    pub are_withheld: bool,
}

impl Headers {
    /// From a reply to a request for all or part of `object`.
    pub(crate) fn of_reply(reply: &HeaderMap, object: &Object) -> Self {
        let mut headers = Self::default();
        for name in reply.keys() {
            let value = reply.get_all(name).iter().map(|value| text(value.as_bytes())).collect::<Vec<_>>().join(",");
            // Azure renames the whole blob's hash when it sends a range.
            let name = if name == "x-ms-blob-content-md5" { "content-md5" } else { name.as_str() };
            if let Some(key) = USER_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
                headers.user.insert(key.to_owned(), value);
            } else if let Some(standard) = STANDARD.iter().find(|standard| standard.eq_ignore_ascii_case(name)) {
                headers.system.insert((*standard).to_owned(), value);
            } else if PROVIDER_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !OF_THE_REQUEST.contains(&name)
            {
                headers.system.insert(name.to_owned(), value);
            }
        }
        headers.completed(object)
    }

    /// From what any `ObjectStore` tells.
    pub(crate) fn of_attributes(reply: &GetResult, object: &Object) -> Self {
        let mut headers = Self::default();
        for (attribute, value) in &reply.attributes {
            let (map, name) = match attribute {
                Attribute::Metadata(key) => (&mut headers.user, key.as_ref()),
                Attribute::CacheControl => (&mut headers.system, "Cache-Control"),
                Attribute::ContentDisposition => (&mut headers.system, "Content-Disposition"),
                Attribute::ContentEncoding => (&mut headers.system, "Content-Encoding"),
                Attribute::ContentLanguage => (&mut headers.system, "Content-Language"),
                Attribute::ContentType => (&mut headers.system, "Content-Type"),
                _ => continue,
            };
            map.insert(name.to_owned(), value.as_ref().to_owned());
        }
        headers.system.extend(reply.meta.e_tag.clone().map(|etag| ("ETag".to_owned(), etag)));
        let modified = reply.meta.last_modified.format("%a, %d %b %Y %H:%M:%S GMT");
        headers.system.insert("Last-Modified".to_owned(), modified.to_string());
        headers.completed(object)
    }

    pub(crate) fn completed(mut self, object: &Object) -> Self {
        self.system.insert("Content-Length".to_owned(), object.size.to_string());
        self.mime_type = self.system.get("Content-Type").cloned();
        self
    }
}

/// Stores pass on the bytes that the producer sent: UTF-8 from most clients, and HTTP's own Latin-1 from the rest.
fn text(value: &[u8]) -> String {
    String::from_utf8(value.to_vec()).unwrap_or_else(|_| value.iter().copied().map(char::from).collect())
}
