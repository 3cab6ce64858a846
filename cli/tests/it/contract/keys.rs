//! `key`, and API keys through the command.

use serde_json::json;

use super::*;

const CONFIG: &str = r#"{"api_key": "sk-live-4242"}"#;

fn with_keys(sandbox: &Sandbox, keys: &str, args: &[&str], stdin: &str) -> Outcome {
    Outcome::of(sandbox.command(args).env("SHEAF_SECRET_KEY", keys), stdin.as_bytes())
}

fn new_key(sandbox: &Sandbox) -> String {
    sandbox.run(&["key", "new"], "").stdout.trim().into()
}

#[test]
fn an_api_key_is_in_no_file_and_no_output() {
    let sandbox = Sandbox::new();
    let key = new_key(&sandbox);
    assert!(key != new_key(&sandbox) && !sandbox.path("data").exists());
    assert_ends(&sandbox.run(&["put", "llm-config", "a"], CONFIG), 1, "sheaf key new");
    assert_ends(&with_keys(&sandbox, "short", &["put", "llm-config", "a"], CONFIG), 1, "64 hex digits");
    for args in
        [&["put", "llm-config", "a"][..], &["get", "llm-config", "a"], &["--json", "list", "llm-config"]]
    {
        let outcome = with_keys(&sandbox, &key, args, CONFIG);
        assert!(outcome.stdout.contains("sealed:") && !outcome.stdout.contains("sk-live"), "{outcome:?}");
    }
    assert!(!grep(&sandbox, "sk-live") && !grep(&sandbox, &key));
}

#[test]
fn rotation_reaches_every_namespace() {
    let sandbox = Sandbox::new();
    let (old, new) = (new_key(&sandbox), new_key(&sandbox));
    assert_ends(&with_keys(&sandbox, &new, &["key", "rotate"], ""), 1, "does not exist");
    for namespace in ["default", "Other"] {
        with_keys(&sandbox, &old, &["--namespace", namespace, "put", "llm-config", "a"], CONFIG);
    }
    assert_ends(&with_keys(&sandbox, &new, &["key", "rotate"], ""), 1, "cannot be decrypted");
    let rotated = with_keys(&sandbox, &format!("{new},{old}"), &["--json", "key", "rotate"], "");
    assert_eq!(column(&rotated.lines(), "rotated"), json!([1, 1]));

    let options = sheafdb::Store::options().namespace("Other").keyring(new.parse().unwrap());
    let store = options.open(sandbox.path("data")).unwrap();
    let revealed = store.llm_configs().reveal(&store.llm_configs().resolve("a").unwrap()).unwrap();
    assert_eq!(revealed.unwrap().as_str(), "sk-live-4242");
}

#[test]
fn a_key_typed_into_a_file_is_hidden_found_and_encrypted_by_repair() {
    let sandbox = Sandbox::new();
    sandbox.json(&["put", "llm-config", "a"], "{}");
    fs::write(sandbox.path("data/default/llm-configs/a/llm-config.json"), CONFIG).unwrap();
    assert_eq!(sandbox.json(&["get", "llm-config", "a"], "")[0]["api_key"], "[hidden]");
    assert!(sandbox.run(&["check", "--repair"], "").stdout.contains("in clear; set SHEAF_SECRET_KEY"));
    with_keys(&sandbox, &new_key(&sandbox), &["check", "--repair"], "");
    assert!(!grep(&sandbox, "sk-live") && sandbox.json(&["check"], "").is_empty());
}
