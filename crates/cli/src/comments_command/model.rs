//! Asks a model behind an OpenAI-compatible API.

use std::time::Duration;

use inlet::{Error, Kind, Result};
use inlet_rest::{Auth, Call, Client, Server};
use inlet_secret::Secret;
use serde_json::{Value, json};

const MAX_COMMENT_LENGTH: usize = 500;
const INSTRUCTIONS: &str = "You document tables in a data catalog. For each thing asked about, write one short, plain sentence that says what it holds. \
    Do not repeat its type, and do not invent facts. Answer with JSON only: {\"table\": sentence, \"columns\": {column name: sentence}}.";

pub struct Model {
    client: Client,
    name: String,
}

impl Model {
    pub fn new(endpoint: &str, name: &str) -> Result<Self> {
        let key = std::env::var("INLET_MODEL_KEY").ok().filter(|key| !key.is_empty()).map(Secret::new);
        let server = Server {
            url: endpoint.trim_end_matches('/').trim_end_matches("/chat/completions").to_owned(),
            auth: key.map_or(Auth::None, Auth::Token),
            headers: Vec::new(),
            user_agent: concat!("inlet/", env!("CARGO_PKG_VERSION")).to_owned(),
            allows_http: std::env::var_os("INLET_MODEL_ALLOW_HTTP").is_some_and(|allows| allows == "true"),
            allow_http_setting: "INLET_MODEL_ALLOW_HTTP=true".to_owned(),
            timeout: Duration::from_secs(300),
            patience: Duration::from_secs(30),
            max_reply: (16 << 20, None),
        };
        Ok(Self { client: Client::new(server)?, name: name.to_owned() })
    }

    /// A comment for each of `columns` that it has one for, and under no name for the table.
    pub async fn suggest(
        &self,
        facts: &Value,
        wants_table: bool,
        columns: &[&str],
    ) -> Result<Vec<(Option<String>, String)>> {
        let object = |properties: Vec<(&str, Value)>| {
            let names: Vec<_> = properties.iter().map(|(name, _)| *name).collect();
            json!({ "type": "object", "required": names, "properties": Value::from_iter(properties), "additionalProperties": false })
        };
        let text = json!({ "type": "string" });
        let schema = object(vec![
            ("table", text.clone()),
            ("columns", object(columns.iter().map(|name| (*name, text.clone())).collect())),
        ]);
        let question = format!("{facts}\n\nDescribe the table, and these of its columns: {}", json!(columns));
        let mut request = json!({
            "model": self.name,
            "messages": [{ "role": "system", "content": INSTRUCTIONS }, { "role": "user", "content": question }],
            "max_tokens": 4096,
            "response_format": { "type": "json_schema", "json_schema": { "name": "comments", "strict": true, "schema": schema } },
        });
        let mut reply = self.client.send(&Call::to("chat/completions").post(request.clone())).await?;
        // Not every model can be held to a schema.
        if reply.status == 400 {
            request = json!({ "model": self.name, "messages": request["messages"] });
            reply = self.client.send(&Call::to("chat/completions").post(request)).await?;
        }
        let answer = answer(&reply.success("ask the model")?);
        let of_table = sentence(&answer["table"]).filter(|_| wants_table).map(|comment| (None, comment));
        let of_columns =
            columns.iter().filter_map(|name| Some((Some((*name).to_owned()), sentence(&answer["columns"][name])?)));
        let useless = || {
            Error::new(
                Kind::Transient,
                "MODEL_REPLY_UNUSABLE",
                "The model's reply holds none of the comments that were asked for. Try again, or another model.",
            )
        };
        Some(of_table.into_iter().chain(of_columns).collect::<Vec<_>>())
            .filter(|comments| !comments.is_empty())
            .ok_or_else(useless)
    }
}

/// The JSON object in a reply, which a model may put among other words.
fn answer(reply: &Value) -> Value {
    let content = &reply["choices"][0]["message"]["content"];
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    let text: String = content.as_str().into_iter().chain(parts).collect();
    let text = text.rsplit("</think>").next().unwrap_or_default();
    text.find('{')
        .and_then(|start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok())
        .unwrap_or_default()
}

/// One line of plain text.
fn sentence(value: &Value) -> Option<String> {
    let words: Vec<_> = value
        .as_str()?
        .split(|ch: char| ch.is_whitespace() || inlet::is_unsafe(ch))
        .filter(|word| !word.is_empty())
        .collect();
    (!words.is_empty()).then(|| words.join(" ").chars().take(MAX_COMMENT_LENGTH).collect())
}
