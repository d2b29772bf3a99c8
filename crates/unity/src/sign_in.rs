//! Finds a catalog's address and credentials: in its settings, or else where Databricks' own tools keep them.

use inlet_catalog::CatalogSettings;
use inlet_error::{Error, Result};
use inlet_rest::{Auth, OAuth, Server, http_url};
use inlet_secret::Secret;
use url::Url;

use crate::profiles::{Profile, Profiles};

const KEYS: [&str; 10] = [
    "auth.type",
    "auth.token",
    "auth.oauth.uri",
    "auth.oauth.clientId",
    "auth.oauth.clientSecret",
    "auth.oauth.scope",
    "credScopedFs.enabled",
    "header.*",
    "profile",
    "renewCredential.enabled",
];
/// The id of Azure Databricks in Microsoft Entra.
const AZURE_DATABRICKS: &str = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d";

pub(crate) fn server(settings: &CatalogSettings) -> Result<Server> {
    settings.allow_only(&KEYS)?;
    let profiles = Profiles::read(settings.get("profile"))?;
    let address = settings.get("uri").or(profiles.chosen.iter().find_map(|profile| profile.get("host")));
    let workspace = Workspace::at(address.ok_or_else(|| settings.missing("uri"))?)?;
    let profile = workspace.profile_among(profiles);
    let mut server = settings.server(workspace.url.as_str(), auth(settings, &workspace, &profile)?);
    // Several workspaces may share a host.
    let id = workspace.id.map(Secret::new).or(profile.secret("workspace_id"));
    server.headers.extend(id.map(|id| ("X-Databricks-Workspace-Id".to_owned(), id)));
    Ok(server)
}

struct Workspace {
    url: Url,
    id: Option<String>,
}

impl Workspace {
    /// An address from a browser has the workspace's id as `?o=`, and perhaps the path of a page.
    fn at(address: &str) -> Result<Self> {
        let invalid = || Error::request("INVALID_CONF_VALUE", "A server's address must be an HTTP URL.");
        let mut url = http_url(address).ok_or_else(invalid)?;
        let id = url.query_pairs().find(|(name, _)| name == "o").map(|(_, id)| id.into_owned());
        if id.is_some() {
            url.set_path("");
        }
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self { url, id })
    }

    /// Credentials that are kept for one workspace must not go to another server. Of several further profiles for it,
    /// none is taken to be the one that is meant.
    fn profile_among(&self, profiles: Profiles) -> Profile {
        let is_own = |host: &str| http_url(host).is_some_and(|url| url.authority() == self.url.authority());
        let serves = |profile: &Profile| profile.can_sign_in() && profile.get("host").is_none_or(is_own);
        let mut others: Vec<_> = profiles.others.into_iter().filter(serves).collect();
        let only_other = others.pop().filter(|_| others.is_empty());
        profiles.chosen.into_iter().find(serves).or(only_other).unwrap_or_default()
    }

    fn root(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

fn auth(settings: &CatalogSettings, workspace: &Workspace, profile: &Profile) -> Result<Auth> {
    let given_token = settings.secret("token").or(settings.secret("auth.token")).cloned();
    let implied = match () {
        () if given_token.is_some() => "pat",
        () if settings.get("auth.oauth.clientId").is_some() => "oauth-m2m",
        () if let Some(named) = profile.get("auth_type") => named,
        () if profile.get("token").is_some() => "pat",
        () if profile.get("client_id").is_some() => "oauth-m2m",
        () if profile.get("azure_client_secret").is_some() => "azure-client-secret",
        () => "pat",
    };
    match settings.get("auth.type").unwrap_or(implied).to_lowercase().as_str() {
        "static" | "pat" => {
            let token = given_token.or(profile.secret("token")).filter(|token| !token.expose().is_empty());
            Ok(token.map_or(Auth::None, Auth::Token))
        }
        "oauth" | "oauth-m2m" => machine_to_machine(settings, workspace, profile).map(Auth::OAuth),
        "azure-client-secret" => azure_service_principal(settings, profile).map(Auth::OAuth),
        "databricks-cli" => {
            let which = profile
                .name
                .as_ref()
                .map_or(format!("--host={}", workspace.root()), |name| format!("--profile={name}"));
            Ok(Auth::Command("databricks".to_owned(), vec!["auth".to_owned(), "token".to_owned(), which]))
        }
        other => Err(Error::unsupported(format!("Signing in to a workspace by `{other}`"))),
    }
}

fn machine_to_machine(settings: &CatalogSettings, workspace: &Workspace, profile: &Profile) -> Result<OAuth> {
    let required =
        |key, kept| settings.secret(key).cloned().or(profile.secret(kept)).ok_or_else(|| settings.missing(key));
    Ok(OAuth {
        url: settings.get("auth.oauth.uri").map_or(format!("{}/oidc/v1/token", workspace.root()), str::to_owned),
        id: required("auth.oauth.clientId", "client_id")?.expose().to_owned(),
        secret: required("auth.oauth.clientSecret", "client_secret")?,
        parameters: vec![("scope", settings.get("auth.oauth.scope").unwrap_or("all-apis").to_owned())],
        is_in_form: false,
    })
}

fn azure_service_principal(settings: &CatalogSettings, profile: &Profile) -> Result<OAuth> {
    let required = |key| {
        let missing = || Error::request("INVALID_CONF_VALUE", format!("The workspace's profile has no `{key}`."));
        profile.secret(key).ok_or_else(missing)
    };
    let entra =
        format!("https://login.microsoftonline.com/{}/oauth2/v2.0/token", required("azure_tenant_id")?.expose());
    Ok(OAuth {
        url: settings.get("auth.oauth.uri").map_or(entra, str::to_owned),
        id: required("azure_client_id")?.expose().to_owned(),
        secret: required("azure_client_secret")?,
        parameters: vec![("scope", format!("{AZURE_DATABRICKS}/.default"))],
        is_in_form: true,
    })
}
