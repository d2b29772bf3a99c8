//! Recognises text that must not be echoed or stored.

use crate::REDACTED;

/// What the names of credentials contain, once their punctuation is gone.
const CREDENTIAL_WORDS: [&str; 16] = [
    "password",
    "passphrase",
    "connectionstring",
    "clientsecret",
    "secretkey",
    "masterkey",
    "accesskey",
    "accountkey",
    "apikey",
    "privatekey",
    "sharedkey",
    "sseckey",
    "ssekey",
    "accesstoken",
    "sastoken",
    "sessiontoken",
];
/// What those of secret settings may contain too, but so may a table's own properties.
const SECRET_WORDS: [&str; 7] =
    ["credential", "secret", "token", "authorization", "cookie", "encryptionkey", "azuresas"];
/// What the settings of stores and catalogs start with.
const SERVICE_PREFIXES: [&str; 7] = ["fs.", "spark.", "option.fs.", "s3.", "adls.", "gcs.", "rest."];
/// The parameters of a URL's query that grant access.
const SIGNATURES: [&str; 7] =
    ["sig", "signature", "x-amz-signature", "x-amz-security-token", "x-goog-signature", "access_token", "token"];
/// What gives a secret away under any name.
const TELLTALES: [&str; 3] = ["accountkey=", "sharedaccesssignature=", "private key-----"];

/// Whether the value of a setting or option with this name is a secret.
pub fn is_secret_key(key: &str) -> bool {
    // Any header of a request may be a credential.
    has_any_word(key, &CREDENTIAL_WORDS) || has_any_word(key, &SECRET_WORDS) || key.to_lowercase().contains(".header.")
}

fn has_any_word(key: &str, words: &[&str]) -> bool {
    let letters = key.to_lowercase().replace(['.', '_', '-'], "");
    words.iter().any(|word| letters.contains(word))
}

/// Whether a table property would hand a service's credential to the table's readers.
pub fn is_credential_property(key: &str, value: &str) -> bool {
    let is_of_service = SERVICE_PREFIXES.iter().any(|prefix| key.to_lowercase().starts_with(prefix));
    has_any_word(key, &CREDENTIAL_WORDS) || (is_of_service && is_secret_key(key)) || has_credential(value)
}

/// Whether text has a credential that shows by its form: a URL's password or signature, a connection string or a
/// private key.
pub fn has_credential(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut parameters = text.split(['?', '&']).skip(1).filter_map(|parameter| Some(parameter.split_once('=')?.0));
    parameters.any(|name| SIGNATURES.contains(&name))
        || text.split("://").skip(1).any(starts_with_password)
        || text.starts_with("sig=")
        || TELLTALES.iter().any(|telltale| text.contains(telltale))
}

/// Whether what follows a scheme is `user:password@`. The password may have slashes, as secret keys do.
fn starts_with_password(rest: &str) -> bool {
    let url = rest.split(|character: char| character.is_whitespace() || "'\"`".contains(character)).next();
    let user = url.and_then(|url| url.split_once('@')?.0.split_once(':'));
    user.is_some_and(|(user, _)| !user.contains('/'))
}

/// A setting's or property's value, as it may be shown.
pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret_key(key) || has_credential(value) { REDACTED } else { value }
}

/// Whether SQL text may contain a secret. It errs towards yes, since it has to judge text that does not parse.
pub fn may_hold_secret(sql: &str) -> bool {
    let is_set = sql.split(|character: char| !character.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("SET"));
    let starts_with_key = sql.split_whitespace().next().is_some_and(|word| word.contains(['.', '_']));
    let gives_value = is_set || starts_with_key || sql.contains(['=', '\'', '"']);
    has_credential(sql) || sql.contains("sig=") || (gives_value && is_secret_key(sql))
}
