//! Recognises text that must not be echoed or stored.

const SECRET_WORDS: [&str; 18] = [
    "credential",
    "secret",
    "token",
    "password",
    "passphrase",
    "authorization",
    "cookie",
    "masterkey",
    "accesskey",
    "accountkey",
    "apikey",
    "encryptionkey",
    "privatekey",
    "sharedkey",
    "sseckey",
    "azuresas",
    "sig=",
    "signature=",
];

/// Whether the value of a setting or option with this name is a secret.
pub fn is_secret_key(key: &str) -> bool {
    let letters = key.replace(['.', '_', '-'], "").to_lowercase();
    // Any header of a request may be a credential.
    SECRET_WORDS.iter().any(|word| letters.contains(word)) || key.to_lowercase().contains(".header.")
}

/// Whether SQL text may contain a secret. It errs towards yes, since it has to judge text that does not parse.
pub fn may_hold_secret(sql: &str) -> bool {
    let has_url_password = sql.split("://").skip(1).any(|rest| {
        let url = rest.split(|c: char| c.is_whitespace() || "'\"`".contains(c)).next().unwrap_or(rest);
        url.split_once('@').is_some_and(|(user, _)| user.contains(':'))
    });
    let is_set = sql.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("SET"));
    has_url_password || ((is_set || sql.contains(['=', '\'', '"'])) && is_secret_key(sql))
}
