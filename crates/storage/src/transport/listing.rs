//! Checks a page of a listing before `object_store` reads it. That would take any XML for a complete listing, fail on a
//! key that is no path, and count Azure's stand-ins for folders as files.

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
    match root_name(xml).as_deref() {
        None | Some("Error") => {
            head.status = StatusCode::SERVICE_UNAVAILABLE;
            Ok(HttpResponse::from_parts(head, String::new().into()))
        }
        Some("ListBucketResult" | "EnumerationResults") => {
            let page = with_mended_entries(xml).map_err(final_error)?;
            check_goes_on(request, &page).map_err(final_error)?;
            Ok(HttpResponse::from_parts(head, page.into()))
        }
        Some(_) => Err(final_error(broken("the reply is something else; check the endpoint"))),
    }
}

/// Nothing for an empty document, and an empty name for one that is no XML.
fn root_name(xml: &str) -> Option<String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().trim_text(true);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root) | Event::Empty(root)) => {
                return Some(String::from_utf8_lossy(root.local_name().as_ref()).into_owned());
            }
            Ok(Event::Decl(_) | Event::Comment(_) | Event::DocType(_)) => {}
            Ok(Event::Eof) => return None,
            _ => return Some(String::new()),
        }
    }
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
    loop {
        let start = reader.buffer_position() as usize;
        let key_element = match reader.read_event().map_err(broken)? {
            Event::Eof => return Ok(mended),
            Event::Start(entry)
                if let Some((_, child)) = ENTRIES.iter().find(|(name, _)| *name == entry.name().as_ref()) =>
            {
                reader.read_to_end(entry.name()).map_err(broken)?;
                Some(child)
            }
            _ => None,
        };
        let text = xml.get(start..reader.buffer_position() as usize).unwrap_or_default();
        match key_element {
            Some(child) => mended.push_str(&mended_entry(&without_metadata(text), child)?),
            None => mended.push_str(text),
        }
    }
}

/// A blob without its metadata, whose names are its owner's and could be taken for the listing's own. Nothing, if that
/// says that the blob stands for a folder.
fn without_metadata(entry: &str) -> Cow<'_, str> {
    let Some((before, rest)) = entry.split_once("<Metadata>") else { return Cow::Borrowed(entry) };
    let (metadata, after) = rest.rsplit_once("</Metadata>").unwrap_or(("", rest));
    match metadata.to_ascii_lowercase().contains("<hdi_isfolder>true<") {
        true => Cow::Borrowed(""),
        false => Cow::Owned([before, after].concat()),
    }
}

/// The entry with a key that is a path, or nothing if it is to be left out.
fn mended_entry<'a>(entry: &'a str, key_element: &str) -> Result<Cow<'a, str>> {
    if entry.is_empty() {
        return Ok(Cow::Borrowed(entry));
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

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Environment, "STORAGE_ERROR", format!("the store's listing cannot be used: {cause}"))
}
