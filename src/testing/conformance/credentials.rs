//! LLM configs and their API keys.

use super::reopened;
use super::support::*;
use crate::*;

const KEY: &str = "sk-live-4242";

fn config(id: &str, api_key: &str) -> LlmConfig {
    LlmConfig { id: id.into(), api_key: Some(api_key.into()), ..LlmConfig::default() }
}

/// A handle whose keyring has one key for each of these hex digits.
fn with_keys(store: &Store, digits: &str) -> Store {
    let keys: Vec<_> = digits.chars().map(|digit| digit.to_string().repeat(64)).collect();
    reopened(store, Store::options().keyring(keys.join(",").parse().unwrap()))
}

fn reveal(store: &Store, name: &str) -> Result<String> {
    Ok(store.llm_configs().reveal(&store.llm_configs().resolve(name)?)?.unwrap().as_str().into())
}

cases! {
    fn an_api_key_is_stored_encrypted_and_never_shown(store) {
        let saved = store.llm_configs().create(config("a", KEY))?;
        let revealed = store.llm_configs().reveal(&saved)?;
        let shown = format!("{saved:?} {:?} {revealed:?} {}", config("a", KEY), Json::new(&config("a", KEY))?);
        assert!(!shown.contains(KEY) && !holds(store, KEY)?);
        assert_eq!(reveal(store, "A")?, KEY);
    }

    fn without_a_key_a_secret_is_refused_with_advice(store) {
        refused!(with_keys(store, "").llm_configs().create(config("a", KEY)), Invalid, "sheaf key new");
        assert!(testing::contents(store)?.is_empty());
    }

    fn a_secret_outside_the_api_key_field_is_refused(store) {
        let with = |name: &str, json: &str| {
            let parameters = Object::from([(name.into(), json.parse()?)]);
            store.llm_configs().save(LlmConfig { id: "a".into(), parameters, ..LlmConfig::default() })
        };
        refused!(with("api_key", r#""sk-live""#), Invalid, "parameters");
        refused!(with("extra_headers", r#"{"Authorization": "Bearer sk-live"}"#), Invalid, "parameters");
        with("extra_headers", r#"{"Authorization": "${PROXY_TOKEN}", "Accept": "*/*"}"#)?;
        let at = |url: &str| store.llm_configs().save(LlmConfig { id: "a".into(), base_url: Some(url.into()), ..LlmConfig::default() });
        refused!(at("https://ada:sk-live@example.com/v1"), Invalid, "base_url");
        refused!(at("https://example.com/v1?key=sk-live"), Invalid, "base_url");
        at("https://example.com:8443/v1?api-version=1")?;
        refused!(store.llm_configs().update("a", |config| config.metadata = object("apiKey", "sk-live")), Invalid, "metadata");
    }

    fn with_a_wrong_key_only_revealing_fails(store) {
        store.llm_configs().create(config("a", KEY))?;
        let stranger = with_keys(store, "1");
        refused!(reveal(&stranger, "a"), Invalid, "cannot be decrypted");
        let read = stranger.llm_configs().update("a", |config| config.model = Some("large".into()))?;
        stranger.llm_configs().save(LlmConfig { name: "renamed".into(), ..read })?;
        assert_eq!(reveal(store, "renamed")?, KEY);
    }

    fn a_ciphertext_is_bound_to_its_config(store) {
        let api_key = store.llm_configs().create(config("a", KEY))?.api_key;
        let copy = LlmConfig { id: "b".into(), api_key, ..LlmConfig::default() };
        refused!(store.llm_configs().reveal(&copy), Invalid, "another config");
        refused!(store.llm_configs().create(copy), Invalid, "another config");
    }

    fn keys_rotate_all_at_once_or_not_at_all(store) {
        store.llm_configs().create(config("a", KEY))?;
        store.llm_configs().create(config("reference", "${SOME_KEY}"))?;
        with_keys(store, "1").llm_configs().create(config("b", "other"))?;
        refused!(with_keys(store, "20").llm_configs().rotate_keys(), Invalid, "\"b\"");
        assert_eq!(reveal(store, "a")?, KEY);
        assert_eq!(with_keys(store, "201").llm_configs().rotate_keys()?, 2);
        assert_eq!(with_keys(store, "2").llm_configs().rotate_keys()?, 0);
        assert_eq!(reveal(&with_keys(store, "2"), "a")?, KEY);
        refused!(reveal(store, "a"), Invalid);
    }

    fn a_reference_is_stored_as_written_and_resolved_on_use(store) {
        let keyless = with_keys(store, "");
        for (id, reference) in [("set", "${PATH}"), ("unset", "${SHEAF_UNSET}"), ("default", "${SHEAF_UNSET:a:b}")] {
            keyless.llm_configs().create(config(id, reference))?;
            assert!(holds(store, reference)?);
        }
        assert_eq!([reveal(&keyless, "set")?, reveal(&keyless, "default")?], [std::env::var("PATH").unwrap(), "a:b".into()]);
        refused!(reveal(&keyless, "unset"), NotFound, "SHEAF_UNSET");
    }

    fn aliases_resolve_and_a_cycle_is_an_error(store) {
        let configs = store.llm_configs();
        let alias = |id: &str, of: &str| configs.save(LlmConfig { id: id.into(), alias_of: Some(of.into()), ..Default::default() });
        alias("a", "B")?;
        alias("b", "c")?;
        refused!(configs.resolve("a"), NotFound, "\"c\"");
        configs.create(LlmConfig { id: "c".into(), provider: "homemade".into(), ..Default::default() })?;
        assert_eq!(configs.resolve("a")?.provider.as_str(), "homemade");
        assert!(configs.reveal(&configs.by_name("A")?.unwrap())?.is_none());
        alias("c", "a")?;
        refused!(configs.resolve("a"), Invalid, "cycle");
    }
}
