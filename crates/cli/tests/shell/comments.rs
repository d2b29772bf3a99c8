use serde_json::{Value, json};

use crate::fixture::{Fixture, Outcome, finish};
use crate::web::{Reply, Request, Server};

/// The replies that are yet to be given, and the requests so far.
type Model = Server<(Vec<Reply>, Vec<Request>)>;

fn model(replies: Vec<Reply>) -> Model {
    Server::start((replies, Vec::new()), |(replies, requests), request| {
        requests.push(request);
        replies.remove(0)
    })
}

fn saying(content: impl Into<Value>) -> Reply {
    Reply::new(200, json!({ "choices": [{ "message": { "content": content.into() } }] }))
}

fn with_table() -> Fixture {
    let fixture = Fixture::new();
    fixture
        .csv("CREATE TABLE t (id INT COMMENT 'known', `odd name` STRING); INSERT INTO t VALUES (1, 'private value')");
    fixture
}

fn suggest(fixture: &Fixture, model: &Model, flags: &[&str]) -> Outcome {
    let mut command = fixture.command(&["comments", "suggest", "t", "--model", "m"]);
    finish(
        command.args(flags).env("INLET_MODEL_ENDPOINT", format!("{}/v1", model.url)).env("INLET_MODEL_KEY", "the-key"),
    )
}

const COMMENTS: &str =
    "SELECT comment FROM information_schema.tables UNION ALL SELECT comment FROM information_schema.columns ORDER BY 1";

#[test]
fn the_words_stay_text_and_known_comments_stay() {
    let words = json!({ "table": "x'; DROP TABLE t; --\\", "columns": { "id": "other", "odd name": "two\nlines \u{1b}[2J :p", "absent": "a" } });
    let fixture = with_table();
    let model = model(vec![
        saying(format!("<think>{{</think>Sure!\n```json\n{words}\n```")),
        saying(json!([{ "text": words.to_string() }])),
    ]);
    let statements =
        "COMMENT ON TABLE t IS 'x\\'; DROP TABLE t; --\\\\';\nCOMMENT ON COLUMN t.`odd name` IS 'two lines [2J :p';\n";
    assert_eq!(suggest(&fixture, &model, &[]).stdout, statements);
    assert_eq!(fixture.csv(COMMENTS), "comment\n\"\"\n\"\"\nknown\n");
    assert_eq!(suggest(&fixture, &model, &["--apply", "--sample-rows", "1"]).stdout, statements);
    assert_eq!(fixture.csv(COMMENTS), "comment\nknown\ntwo lines [2J :p\nx'; DROP TABLE t; --\\\n");
    assert!(suggest(&fixture, &model, &[]).stderr.contains("lacks no comment"));

    let requests = &model.state().1;
    assert_eq!(
        requests.iter().map(|request| request.json().to_string().contains("private value")).collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(
        (requests[0].path.as_str(), requests[0].header("authorization")),
        ("/v1/chat/completions", "Bearer the-key")
    );
}

#[test]
fn a_busy_server_and_one_without_schemas_are_asked_again() {
    let model = model(vec![Reply::new(429, ""), Reply::new(400, "no response_format"), saying(r#"{"table": "fine"}"#)]);
    assert_eq!(suggest(&with_table(), &model, &[]).stdout, "COMMENT ON TABLE t IS 'fine';\n");
    assert_eq!(
        model.state().1.iter().map(|request| request.json()["response_format"].is_null()).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn errors_and_odd_replies_change_nothing() {
    let fixture = with_table();
    let odd = [
        saying("I cannot help."),
        saying(r#"{"table": "cut"#),
        saying(Value::Null),
        saying(r#"{"table": 7, "columns": []}"#),
        Reply::new(200, "<html>"),
    ];
    let refusal = Reply::new(401, json!({ "error": { "message": "the-key is wrong" } }));
    for (reply, cause) in odd.into_iter().map(|reply| (reply, "reply")).chain([(refusal, "is wrong")]) {
        let outcome = suggest(&fixture, &model(vec![reply]), &["--apply"]);
        assert!(
            outcome.code == Some(1)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(cause)
                && !outcome.stderr.contains("the-key"),
            "{}",
            outcome.stderr
        );
    }
    assert!(fixture.run(&["comments", "suggest", "t"]).stderr.contains("Nothing was sent"));
    assert_eq!(fixture.csv("SELECT max(version) v FROM (DESCRIBE HISTORY t)"), "v\n1\n");
}
