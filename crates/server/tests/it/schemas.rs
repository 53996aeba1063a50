//! The OpenAPI document, and the schema from which the web page's types are generated.

use std::path::Path;

use appsec_gym_server::generate_page_schema;
use serde_json::{Value, json};

use crate::harness::TestServer;

fn collect_references<'a>(value: &'a Value, references: &mut Vec<&'a str>) {
    match value {
        Value::Object(members) => {
            references.extend(["$ref", "operationRef"].iter().filter_map(|key| members.get(*key)?.as_str()));
            members.values().for_each(|member| collect_references(member, references));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_references(item, references)),
        _ => {}
    }
}

#[tokio::test]
async fn openapi_references_resolve() {
    let document = TestServer::start_default().await.get("/openapi.json").await.body;
    let mut references = Vec::new();
    collect_references(&document, &mut references);
    assert!(references.contains(&"#/components/schemas/Action"));
    for reference in references {
        assert!(
            document.pointer(reference.trim_start_matches('#')).is_some(),
            "`{reference}` does not resolve"
        );
    }
}

#[tokio::test]
async fn openapi_response_schema_matches_handler_type() {
    let document = TestServer::start_default().await.get("/openapi.json").await.body;
    let response = &document["paths"]["/reset"]["post"]["responses"]["200"];
    let reference = response["content"]["application/json"]["schema"]["$ref"].as_str().unwrap();
    let schema = document.pointer(reference.trim_start_matches('#')).unwrap();
    assert_eq!(schema["required"], json!(["observation", "reward", "done", "session_id"]));
}

#[test]
fn committed_page_schema_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../web/src/generated/api.schema.json");
    let expected = serde_json::to_string_pretty(&generate_page_schema()).unwrap() + "\n";
    if std::env::var_os("APPSEC_GYM_UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "`{}` is stale: run this test with APPSEC_GYM_UPDATE_SCHEMA=1, then `npm run build` in web/",
        path.display()
    );
}
