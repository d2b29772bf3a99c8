//! The settings of Hadoop's S3A.

use http::{HeaderMap, HeaderValue};
use inlet_error::{Error, Result};
use inlet_secret::Secret;
use object_store::aws::AmazonS3Builder;

use crate::access::CREDENTIAL_SYNTAX;
use crate::aws::Role;
use crate::settings::{BucketSettings, OTHER_S3_PREFIXES, Vocabulary, endpoint_url, is_weighty, refused};
use crate::{Access, Keys};

const PROVIDERS: &str = "aws.credentials.provider";
const ALGORITHM: &str = "encryption.algorithm";
const ENCRYPTION_KEY: &str = "encryption.key";
const ROLE: &str = "assumed.role.arn";
const ROLE_PROVIDERS: &str = "assumed.role.credentials.provider";
const CREDENTIALS_TYPE: &str = "credentialstype";

pub(super) const VOCABULARY: Vocabulary = Vocabulary {
    prefix: "fs.s3a.",
    sign_in: &[
        "access.key",
        "secret.key",
        "session.token",
        PROVIDERS,
        CREDENTIALS_TYPE,
        ROLE,
        ROLE_PROVIDERS,
        "assumed.role.external.id",
        "assumed.role.session.name",
        "assumed.role.sts.endpoint",
        // A role is assumed anew as needed, in the bucket's region.
        "assumed.role.session.duration",
        "assumed.role.sts.endpoint.region",
    ],
    others: &[
        "endpoint",
        "endpoint.region",
        "endpoint.fips",
        "path.style.access",
        "connection.ssl.enabled",
        "requester.pays.enabled",
        ALGORITHM,
        ENCRYPTION_KEY,
        "acl.default",
        "create.storage.class",
    ],
    // Hadoop's older names, and those of Databricks.
    aliases: &[
        ("server-side-encryption-algorithm", ALGORITHM),
        ("server-side-encryption.key", ENCRYPTION_KEY),
        ("server-side-encryption-key", ENCRYPTION_KEY),
        ("server-side-encryption-kms-master-key-id", ENCRYPTION_KEY),
        ("requester-pays.enabled", "requester.pays.enabled"),
        ("canned.acl", "acl.default"),
        ("stsassumerole.arn", ROLE),
        ("region", "endpoint.region"),
    ],
};

/// What the names of the provider classes start with whose keys the usual search finds too.
const USUAL_PROVIDERS: [&str; 11] = [
    "SimpleAWS",
    "TemporaryAWS",
    "Default",
    "EnvironmentVariable",
    "SystemPropert",
    "Profile",
    "WebIdentityToken",
    "Container",
    "EC2Container",
    "InstanceProfile",
    "IAMInstance",
];

/// The statement's keys beat the bucket's own settings, which beat the others.
pub(crate) fn settings(bucket: &str, access: &Access) -> Result<BucketSettings> {
    access.allow_only(&["AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "TYPE", "MASTER_KEY"], "S3")?;
    for prefix in OTHER_S3_PREFIXES {
        if let Some((name, _)) =
            access.settings(prefix).find(|(name, value)| is_weighty(name) && value.expose() != "false")
        {
            return Err(refused(&format!("{prefix}{name}"), " Use the setting of fs.s3a. for it."));
        }
    }
    let general = access.settings(VOCABULARY.prefix).filter(|(name, _)| !name.starts_with("bucket."));
    let mut general = VOCABULARY.admit(general)?;
    let own_prefix = format!("{}bucket.{}.", VOCABULARY.prefix, bucket.to_ascii_lowercase());
    let own = VOCABULARY.admit(access.settings(&own_prefix).filter(|(name, _)| !is_of_longer_bucket_name(name)))?;
    if own.get("access.key").is_some() {
        general.sign_in.remove("session.token");
    }
    let mut settings = general.overridden_by(own);

    let inline =
        [("access.key", "AWS_ACCESS_KEY"), ("secret.key", "AWS_SECRET_KEY"), ("session.token", "AWS_SESSION_TOKEN")];
    let inline =
        VOCABULARY.admit(inline.into_iter().filter_map(|(name, key)| Some((name, access.credential(key)?))))?;
    if !inline.sign_in.is_empty() {
        settings.sign_in = inline.sign_in;
    }
    if let Some(key) = access.customer_key()? {
        settings.others.insert(ALGORITHM.to_owned(), Secret::new("SSE-C"));
        settings.others.insert(ENCRYPTION_KEY.to_owned(), key.clone());
    }
    Ok(settings)
}

/// To the bucket `a`, a setting of the bucket `a.b` looks like one of its own that starts with `b.`.
fn is_of_longer_bucket_name(name: &str) -> bool {
    VOCABULARY.names().all(|known| known.split('.').next() != name.split('.').next())
        && VOCABULARY.names().any(|known| name.strip_suffix(known).is_some_and(|rest| rest.ends_with('.')))
}

pub(super) enum SignIn {
    Anonymous,
    /// With these keys or those of the usual search, and perhaps then as a role.
    Signed {
        keys: Option<Keys>,
        role: Option<Role>,
    },
}

pub(super) fn sign_in(settings: &BucketSettings) -> Result<SignIn> {
    let classes =
        |name| settings.get(name).unwrap_or_default().split(',').filter_map(|class| class.trim().rsplit('.').next());
    let is_served = |class: &str| {
        class.is_empty()
            || USUAL_PROVIDERS.iter().chain(&["Anonymous", "AssumedRole"]).any(|start| class.starts_with(start))
    };
    if let Some(class) = classes(PROVIDERS).chain(classes(ROLE_PROVIDERS)).find(|class| !is_served(class)) {
        return Err(Error::unsupported(format!("{class} in the setting fs.s3a.{PROVIDERS}")));
    }
    if classes(PROVIDERS).next().is_some_and(|first| first.starts_with("Anonymous")) {
        return Ok(SignIn::Anonymous);
    }
    let keys = match ["access.key", "secret.key", "session.token"].map(|name| settings.secret(name).cloned()) {
        [None, None, None] => None,
        [Some(id), Some(secret), token] => Some(Keys::Aws(id, secret, token)),
        _ => {
            let message = "S3 credentials are an access key, a secret key and optionally a session token.";
            return Err(Error::request(CREDENTIAL_SYNTAX, message));
        }
    };
    let by_type = VOCABULARY.choice(settings, CREDENTIALS_TYPE, &[("AssumeRole", true), ("Default", false)])?;
    let assumes_role = by_type == Some(true) || classes(PROVIDERS).any(|class| class.starts_with("AssumedRole"));
    Ok(SignIn::Signed { keys, role: role(settings, assumes_role)? })
}

fn role(settings: &BucketSettings, is_needed: bool) -> Result<Option<Role>> {
    let Some(arn) = settings.get(ROLE) else {
        return if is_needed { Err(VOCABULARY.invalid(ROLE, "given, to assume a role")) } else { Ok(None) };
    };
    let sts_endpoint = settings.get("assumed.role.sts.endpoint").map(|text| endpoint_url(text, "https")).transpose()?;
    Ok(Some(Role {
        arn: arn.to_owned(),
        session_name: settings.get("assumed.role.session.name").map(str::to_owned),
        external_id: settings.secret("assumed.role.external.id").cloned(),
        sts_endpoint: sts_endpoint.map(String::from),
    }))
}

pub(super) fn with_encryption(builder: AmazonS3Builder, settings: &BucketSettings) -> Result<AmazonS3Builder> {
    const ALGORITHMS: [(&str, &str); 6] = [
        ("AES256", "AES256"),
        ("SSE-S3", "AES256"),
        ("SSE-KMS", "aws:kms"),
        ("aws:kms", "aws:kms"),
        ("DSSE-KMS", "aws:kms:dsse"),
        ("SSE-C", "sse-c"),
    ];
    let with = |builder: AmazonS3Builder, key: &str, value: &str| -> Result<_> {
        Ok(builder.with_config(key.parse().map_err(Error::internal)?, value))
    };
    match (VOCABULARY.choice(settings, ALGORITHM, &ALGORITHMS)?, settings.get(ENCRYPTION_KEY)) {
        (None, None) => Ok(builder),
        (None | Some("AES256"), Some(_)) => {
            Err(VOCABULARY
                .invalid(ALGORITHM, &format!("SSE-KMS, DSSE-KMS or SSE-C to go with fs.s3a.{ENCRYPTION_KEY}")))
        }
        (Some("sse-c"), None) => Err(VOCABULARY.invalid(ENCRYPTION_KEY, "given for SSE-C")),
        (Some("sse-c"), Some(key)) => Ok(builder.with_ssec_encryption(key)),
        (Some(algorithm), None) => with(builder, "server_side_encryption", algorithm),
        (Some(algorithm), Some(key)) => {
            with(with(builder, "server_side_encryption", algorithm)?, "sse_kms_key_id", key)
        }
    }
}

/// The headers that give a new object its grants and its storage class.
pub(super) fn new_object_headers(settings: &BucketSettings) -> Result<HeaderMap> {
    const GRANTS: [(&str, &str); 7] = [
        ("Private", "private"),
        ("PublicRead", "public-read"),
        ("PublicReadWrite", "public-read-write"),
        ("AuthenticatedRead", "authenticated-read"),
        ("AwsExecRead", "aws-exec-read"),
        ("BucketOwnerRead", "bucket-owner-read"),
        ("BucketOwnerFullControl", "bucket-owner-full-control"),
    ];
    // The archive classes are left out, since a table's log must be readable at once.
    const CLASSES: [(&str, &str); 6] = [
        ("standard", "STANDARD"),
        ("reduced_redundancy", "REDUCED_REDUNDANCY"),
        ("intelligent_tiering", "INTELLIGENT_TIERING"),
        ("standard_ia", "STANDARD_IA"),
        ("onezone_ia", "ONEZONE_IA"),
        ("glacier_ir", "GLACIER_IR"),
    ];
    let mut headers = HeaderMap::new();
    let spellings: Vec<_> = GRANTS.into_iter().chain(GRANTS.map(|(_, header)| (header, header))).collect();
    if let Some(grants) = VOCABULARY.choice(settings, "acl.default", &spellings)? {
        headers.insert("x-amz-acl", HeaderValue::from_static(grants));
    }
    if let Some(class) = VOCABULARY.choice(settings, "create.storage.class", &CLASSES)? {
        headers.insert("x-amz-storage-class", HeaderValue::from_static(class));
    }
    Ok(headers)
}
