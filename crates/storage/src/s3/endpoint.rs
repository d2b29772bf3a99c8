//! Where a bucket's requests go.

use aws_config::SdkConfig;
use aws_types::service_config::ServiceConfigKey;
use inlet_error::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use url::Url;

use super::settings::VOCABULARY;
use crate::aws;
use crate::settings::{BucketSettings, endpoint_url};

pub(super) struct Endpoint {
    url: Url,
    /// Whether the host is the bucket's own. Otherwise the bucket's name starts the path.
    is_virtual_host: bool,
    /// Where the bucket is taken to be, until S3 says otherwise.
    pub region: String,
    pub is_directory_bucket: bool,
}

impl Endpoint {
    /// The settings beat the `environment`, which beats the profile. It also gives what those two say besides.
    pub async fn find(
        bucket: &str,
        settings: &BucketSettings,
        environment: &AmazonS3Builder,
    ) -> Result<(Self, SdkConfig)> {
        if VOCABULARY.flag(settings, "endpoint.fips")? == Some(true) {
            return Err(VOCABULARY.invalid("endpoint.fips", "false. Give the FIPS endpoint in fs.s3a.endpoint"));
        }
        let zone_region = zone_of(bucket).and_then(region_of_zone);
        let config = aws::shared_config(zone_region.as_deref().or(settings.get("endpoint.region"))).await;
        let given = given_url(settings, environment, &config)?;
        let region = aws::region_of(&config)?;
        let endpoint = match given {
            Some(url) if !is_standard(&url) => Self::custom(bucket, url, region, settings, environment)?,
            standard => {
                let region = zone_region.or(standard.as_ref().and_then(region_in)).unwrap_or(region);
                let scheme = standard.as_ref().map_or(default_scheme(settings)?, Url::scheme);
                Self::standard(bucket, scheme, region, settings)?
            }
        };
        Ok((endpoint, config))
    }

    /// A server that the user names. The bucket starts the path unless they say otherwise.
    fn custom(
        bucket: &str,
        url: Url,
        region: String,
        settings: &BucketSettings,
        environment: &AmazonS3Builder,
    ) -> Result<Self> {
        let path_style = VOCABULARY.flag(settings, "path.style.access")?;
        let wants_virtual_host = path_style == Some(false) && url.domain().is_some_and(|host| host.contains('.'));
        let names_bucket = environment.get_config_value(&Key::VirtualHostedStyleRequest).as_deref() == Some("true");
        let (url, is_virtual_host) =
            if names_bucket { (url, true) } else { of_service(url, bucket, wants_virtual_host)? };
        Ok(Self { url, is_virtual_host, region, is_directory_bucket: zone_of(bucket).is_some() })
    }

    /// AWS's own host for the region, or for the zone of a directory bucket.
    fn standard(bucket: &str, scheme: &str, region: String, settings: &BucketSettings) -> Result<Self> {
        let zone = zone_of(bucket);
        let host = match zone {
            Some(zone) => format!("s3express-{zone}.{region}.{}", domain(&region)),
            None => standard_host(&region),
        };
        let path_style = VOCABULARY.flag(settings, "path.style.access")?;
        let wants_virtual_host = zone.is_some() || path_style != Some(true);
        let (url, is_virtual_host) = of_service(endpoint_url(&host, scheme)?, bucket, wants_virtual_host)?;
        Ok(Self { url, is_virtual_host, region, is_directory_bucket: zone.is_some() })
    }

    pub fn configure(&self, builder: AmazonS3Builder) -> AmazonS3Builder {
        builder
            .with_config(Key::S3Endpoint, self.url.as_str().trim_end_matches('/'))
            .with_allow_http(self.url.scheme() == "http")
            .with_virtual_hosted_style_request(self.is_virtual_host)
            .with_region(&self.region)
            // The library then knows that listings are in no order.
            .with_s3_express(self.is_directory_bucket)
    }
}

/// The endpoint that the settings, the environment or the profile name, if any does.
fn given_url(settings: &BucketSettings, environment: &AmazonS3Builder, config: &SdkConfig) -> Result<Option<Url>> {
    let scheme = default_scheme(settings)?;
    let variable = environment.get_config_value(&Key::S3Endpoint).or(environment.get_config_value(&Key::Endpoint));
    let given = settings.get("endpoint").map(str::to_owned).or(variable).or_else(|| of_profile(config));
    given.filter(|text| !text.trim().is_empty()).map(|text| endpoint_url(&text, scheme)).transpose()
}

/// The scheme of an endpoint that is written without one.
fn default_scheme(settings: &BucketSettings) -> Result<&'static str> {
    Ok(if VOCABULARY.flag(settings, "connection.ssl.enabled")? == Some(false) { "http" } else { "https" })
}

/// The bucket's URL, and whether its host is its own. No certificate covers a host for a name with dots.
fn of_service(mut url: Url, bucket: &str, wants_virtual_host: bool) -> Result<(Url, bool)> {
    let is_label = bucket.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-'));
    let is_virtual_host = wants_virtual_host && is_label;
    if is_virtual_host {
        let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
        let invalid = |_| Error::request("INVALID_PATH", format!("`{bucket}` cannot be the name of a bucket."));
        url.set_host(Some(&host)).map_err(invalid)?;
    }
    Ok((url, is_virtual_host))
}

/// A profile's `endpoint_url`, for S3 or for all services.
fn of_profile(config: &SdkConfig) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
    config.service_config()?.load_config(key)
}

fn domain(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    }
}

pub(super) fn standard_host(region: &str) -> String {
    format!("s3.{region}.{}", domain(region))
}

/// Whether it is AWS's own, and so gives way to that of the bucket's region.
fn is_standard(url: &Url) -> bool {
    url.host_str() == Some("s3.amazonaws.com") || region_in(url).is_some()
}

fn region_in(url: &Url) -> Option<String> {
    let host = url.host_str()?;
    let (region, rest) = host.strip_prefix("s3.").or(host.strip_prefix("s3-"))?.split_once('.')?;
    let is_region = region.ends_with(|last: char| last.is_ascii_digit()) && region.matches('-').count() >= 2;
    (is_region && !region.starts_with("fips") && rest == domain(region)).then(|| region.to_owned())
}

/// The `usw2-az1` of the directory bucket `name--usw2-az1--x-s3`.
fn zone_of(bucket: &str) -> Option<&str> {
    let named = bucket.strip_suffix("--x-s3").or(bucket.strip_suffix("--xa-s3"))?;
    Some(named.rsplit_once("--")?.1)
}

/// `usw2-az1` is in `us-west-2`, and `apne1-az4` in `ap-northeast-1`.
fn region_of_zone(zone: &str) -> Option<String> {
    let (area, rest) = zone.split('-').next()?.split_at_checked(2)?;
    let (initials, number) = rest.split_at(rest.find(|character: char| character.is_ascii_digit())?);
    let directions = ["north", "south", "east", "west", "central"];
    let direction = |initial| directions.into_iter().find(|direction| direction.starts_with(initial));
    Some(format!("{area}-{}-{number}", initials.chars().map(direction).collect::<Option<String>>()?))
}
