//! Checks a page of a listing before `object_store` reads it. That would take any XML for a complete listing, fail on a key
//! that is no path, and count Azure's stand-ins for folders as files.

use std::borrow::Cow;

use http::StatusCode;
use inlet_error::{Error, Kind, Result};
use object_store::client::{HttpError, HttpRequest, HttpResponse};
use percent_encoding::percent_decode_str;
use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;

use super::{final_error, has_parameter, parameter};
use crate::failure::element;

const ROOTS: [&[u8]; 2] = [b"ListBucketResult", b"EnumerationResults"];
/// The elements of files and folders, each with the child that holds its key.
const ENTRIES: [(&[u8], &str); 4] =
    [(b"Contents", "Key"), (b"CommonPrefixes", "Prefix"), (b"Blob", "Name"), (b"BlobPrefix", "Name")];

pub(super) fn is_asked_by(request: &HttpRequest) -> bool {
    has_parameter(request, "list-type") || parameter(request, "comp").as_deref() == Some("list")
}

pub(super) async fn mended(request: &HttpRequest, reply: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (mut head, body) = reply.into_parts();
    let body = body.bytes().await?;
    let xml = str::from_utf8(&body).map_err(|error| final_error(broken(error)))?.trim_start_matches('\u{feff}');
    // S3 may meet a failure after it has sent its status.
    if xml.trim().is_empty() || (element(xml, "Error").and(element(xml, "Code")).is_some()) {
        head.status = StatusCode::SERVICE_UNAVAILABLE;
        return Ok(HttpResponse::from_parts(head, body.into()));
    }
    check_goes_on(request, xml).map_err(final_error)?;
    Ok(HttpResponse::from_parts(head, with_mended_entries(xml).map_err(final_error)?.into()))
}

/// Refuses a page after which the rest could not be asked for, or would be asked for without end.
fn check_goes_on(request: &HttpRequest, xml: &str) -> Result<()> {
    let (sent, next) = match has_parameter(request, "list-type") {
        true => (parameter(request, "continuation-token"), element(xml, "NextContinuationToken")),
        false => (parameter(request, "marker"), element(xml, "NextMarker")),
    };
    match next.filter(|token| !token.is_empty()) {
        None if element(xml, "IsTruncated").is_some_and(|flag| flag.trim().eq_ignore_ascii_case("true")) => {
            Err(broken("it is cut short, and has no token for the rest; the store may lack ListObjectsV2"))
        }
        Some(next) if sent.as_deref() == Some(next) => Err(broken("it leads back to the same page")),
        _ => Ok(()),
    }
}

fn with_mended_entries(xml: &str) -> Result<String> {
    let mut reader = Reader::from_str(xml);
    let mut mended = String::with_capacity(xml.len());
    let mut is_within_root = false;
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(broken)?;
        let mut key_element = None;
        match &event {
            Event::Start(root) | Event::Empty(root) if !is_within_root => {
                is_within_root = ROOTS.contains(&root.local_name().as_ref());
                if !is_within_root {
                    break;
                }
            }
            Event::Start(entry)
                if let Some((_, child)) = ENTRIES.iter().find(|(name, _)| *name == entry.name().as_ref()) =>
            {
                reader.read_to_end(entry.name()).map_err(broken)?;
                key_element = Some(child);
            }
            Event::Eof => break,
            _ => {}
        }
        let text = xml.get(start..reader.buffer_position() as usize).unwrap_or_default();
        mended.push_str(&key_element.map_or(Ok(Cow::Borrowed(text)), |child| mended_entry(text, child))?);
    }
    if is_within_root { Ok(mended) } else { Err(broken("the reply is something else; check the endpoint")) }
}

/// The entry with a key that is a path, or nothing if it is to be left out.
fn mended_entry<'a>(entry: &'a str, key_element: &str) -> Result<Cow<'a, str>> {
    if is_folder_blob(entry) {
        return Ok(Cow::Borrowed(""));
    }
    let keyless = || broken("an entry has no key");
    let (before, rest) = entry.split_once(&format!("<{key_element}")).ok_or_else(keyless)?;
    let (attributes, rest) = rest.split_once('>').ok_or_else(keyless)?;
    let (text, after) = rest.split_at(rest.find('<').ok_or_else(keyless)?);
    let listed = unescape(text).map_err(broken)?;
    // Azure percent-encodes a name that XML cannot hold.
    let is_encoded = attributes.contains("Encoded=\"true\"");
    let key = if is_encoded { percent_decode_str(&listed).decode_utf8_lossy() } else { Cow::Borrowed(&*listed) };
    Ok(match crate::escape::escaped(&key) {
        None => Cow::Borrowed(""),
        Some(Cow::Borrowed(_)) if !is_encoded => Cow::Borrowed(entry),
        Some(path) => Cow::Owned(format!("{before}<{key_element}>{}{after}", escape(path))),
    })
}

fn is_folder_blob(entry: &str) -> bool {
    let metadata = element(entry, "Metadata");
    metadata.is_some_and(|metadata| metadata.to_ascii_lowercase().contains("<hdi_isfolder>true<"))
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Environment, "STORAGE_ERROR", format!("the store's listing cannot be used: {cause}"))
}
