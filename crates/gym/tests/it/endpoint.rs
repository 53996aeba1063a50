//! Tests key selection per URL, without sending a request.

use appsec_gym_registry::model_client::{Endpoint, ModelApi, ModelSettings};

const LOCAL_URL: &str = "http://127.0.0.1:9/v1";
const BOTH_KEYS: [(&str, &str); 2] = [("HF_TOKEN", "hf"), ("OPENAI_API_KEY", "openai")];

fn resolve_endpoint(
    flag: Option<&str>,
    api_key_env: Option<&str>,
    variables: &[(&str, &str)],
) -> Result<Endpoint, String> {
    let [base_url, api_key_env, model] = [flag, api_key_env, Some("m")].map(|value| value.map(str::to_owned));
    let variable =
        |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    Endpoint::resolve(&ModelSettings { base_url, model, api_key_env, ..ModelSettings::default() }, variable)
        .map_err(|error| error.to_string())
}

#[test]
fn key_is_selected_only_for_its_endpoint() {
    let cases = [
        (None, vec![("API_BASE_URL", LOCAL_URL)], Some("hf")),
        (Some(LOCAL_URL), vec![("API_BASE_URL", LOCAL_URL)], Some("hf")),
        (Some(LOCAL_URL), vec![], None),
        (Some(LOCAL_URL), vec![("API_BASE_URL", "http://127.0.0.1:10/v1")], None),
        (None, vec![("API_BASE_URL", "https://api.openai.com/v1")], Some("openai")),
        (Some("https://router.huggingface.co/v1"), vec![], Some("hf")),
        (Some("https://api.openai.com.example/v1"), vec![], None),
        (Some("http://api.openai.com/v1"), vec![], None),
        (None, vec![("OPENAI_BASE_URL", LOCAL_URL)], Some("openai")),
        (Some("https://api.openai.com/v1"), vec![("OPENAI_BASE_URL", LOCAL_URL)], None),
    ];
    for (flag, variables, key) in cases {
        let endpoint = resolve_endpoint(flag, None, &[&variables[..], &BOTH_KEYS].concat()).unwrap();
        assert_eq!(endpoint.key.as_deref(), key, "{flag:?} with {variables:?}");
    }
    assert_eq!(
        resolve_endpoint(Some(LOCAL_URL), Some("MINE"), &[("MINE", "mine")]).unwrap().key.as_deref(),
        Some("mine")
    );
}

#[test]
fn base_url_is_normalized() {
    for url in [LOCAL_URL, "http://127.0.0.1:9/v1/", "http://127.0.0.1:9/v1/chat/completions"] {
        assert_eq!(
            resolve_endpoint(Some(url), None, &[]).unwrap().build_url(ModelApi::Chat),
            "http://127.0.0.1:9/v1/chat/completions"
        );
    }
    assert!(resolve_endpoint(Some("localhost:9"), None, &[]).err().unwrap().contains("http or https"));
    assert!(resolve_endpoint(None, None, &BOTH_KEYS).err().unwrap().contains("--base-url"));
}
