//! Finds a catalog's address and credentials: in its settings, or else where Databricks' own tools keep them.

use configparser::ini::Ini;
use inlet_catalog::CatalogSettings;
use inlet_error::{Error, Result};
use inlet_rest::{Auth, OAuth, Server};

const KEYS: [&str; 7] = [
    "auth.type",
    "auth.token",
    "auth.oauth.uri",
    "auth.oauth.clientId",
    "auth.oauth.clientSecret",
    "profile",
    "renewCredential.enabled",
];

/// The environment, or a profile.
#[derive(Default)]
struct Workspace {
    host: Option<String>,
    token: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
}

impl Workspace {
    fn of(get: impl Fn(&str) -> Option<String>) -> Self {
        let [host, token, client_id, client_secret] =
            ["host", "token", "client_id", "client_secret"].map(|key| get(key).filter(|value| !value.is_empty()));
        Self { host, token, client_id, client_secret }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("DATABRICKS_{}", name.to_uppercase())).ok()
}

fn profile(name: Option<&str>) -> Result<Workspace> {
    let file = variable("config_file").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".databrickscfg")));
    let mut profiles = Ini::new_cs();
    profiles.set_inline_comment_symbols(Some(&[]));
    // The parser's message could quote a secret.
    let is_read = file.is_some_and(|file| profiles.load(file).is_ok());
    match name {
        Some(name) if !(is_read && profiles.sections().iter().any(|section| section == name)) => {
            Err(Error::request("INVALID_CONF_VALUE", format!(".databrickscfg has no profile `{name}`.")))
        }
        _ => Ok(Workspace::of(|key| profiles.get(name.unwrap_or("DEFAULT"), key))),
    }
}

pub(crate) fn server(settings: &CatalogSettings) -> Result<Server> {
    settings.allow_only(&KEYS)?;
    let given = |key| settings.get(key).map(str::to_owned);
    let places = match given("profile").or(variable("config_profile")) {
        Some(name) => vec![profile(Some(&name))?],
        None => vec![Workspace::of(variable), profile(None)?],
    };
    let url =
        given("uri").or(places.iter().find_map(|place| place.host.clone())).ok_or_else(|| settings.missing("uri"))?;
    // Credentials that are kept for one workspace must not go to another server.
    let host =
        |url: &str| url.rsplit("://").next().and_then(|rest| rest.split(['/', '?']).next()).map(str::to_lowercase);
    let is_for_it = |place: &Workspace| place.host.as_deref().is_none_or(|own| host(own) == host(&url));
    let kept = places
        .into_iter()
        .filter(is_for_it)
        .find(|place| place.token.is_some() || place.client_secret.is_some())
        .unwrap_or_default();

    let token = given("token").or(given("auth.token"));
    let is_oauth = match settings.get("auth.type").map(str::to_lowercase).as_deref() {
        Some("oauth") => true,
        Some("static") => false,
        Some(other) => return Err(Error::unsupported(format!("The auth.type `{other}`"))),
        None => {
            token.is_none()
                && (given("auth.oauth.clientId").is_some() || kept.token.is_none() && kept.client_id.is_some())
        }
    };
    let auth = match is_oauth {
        true => Auth::OAuth(OAuth {
            url: given("auth.oauth.uri").unwrap_or(format!("{}/oidc/v1/token", url.trim_end_matches('/'))),
            id: given("auth.oauth.clientId")
                .or(kept.client_id)
                .ok_or_else(|| settings.missing("auth.oauth.clientId"))?,
            secret: given("auth.oauth.clientSecret")
                .or(kept.client_secret)
                .ok_or_else(|| settings.missing("auth.oauth.clientSecret"))?,
            scope: "all-apis".to_owned(),
            is_in_form: false,
        }),
        false => token.or(kept.token).filter(|token| !token.is_empty()).map_or(Auth::None, Auth::Token),
    };
    Ok(settings.server(&url, auth))
}
