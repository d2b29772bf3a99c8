//! Recognises text that must not be echoed or stored.

const SECRET_WORDS: [&str; 10] = [
    "credential",
    "secret",
    "token",
    "password",
    "masterkey",
    "accesskey",
    "accountkey",
    "azuresas",
    "sig=",
    "signature=",
];

/// Whether the value of a setting or option with this name is a secret.
pub fn is_secret_key(key: &str) -> bool {
    let letters = key.replace(['.', '_', '-'], "").to_lowercase();
    SECRET_WORDS.iter().any(|word| letters.contains(word))
}

/// Whether SQL text may contain a secret. It errs towards yes, since it has to judge text that does not parse.
pub fn may_hold_secret(sql: &str) -> bool {
    let has_url_password = sql.split("://").skip(1).any(|rest| {
        let url = rest.split(|c: char| c.is_whitespace() || "'\"`".contains(c)).next().unwrap_or(rest);
        url.split_once('@').is_some_and(|(user, _)| user.contains(':'))
    });
    has_url_password || (sql.contains(['=', '\'', '"']) && is_secret_key(sql))
}
