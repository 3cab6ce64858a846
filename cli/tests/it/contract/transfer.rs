//! `import` and `export`.

use serde_json::json;

use super::*;

const CHATS: &str = r#"{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"To Lyon?","n":1.50}],"tools":[{"z":1,"a":2}]}
{"messages":[{"role":"user","content":"Twin"}]}
{"messages":[{"role":"user","content":"Twin"}]}
"#;

#[test]
fn an_import_is_exported_byte_for_byte_and_adds_nothing_the_second_time() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("chats.jsonl"), CHATS).unwrap();
    let ids = column(&sandbox.json(&["import", "chats.jsonl"], ""), "id");
    assert_eq!(column(&sandbox.json(&["import", "chats.jsonl"], ""), "id"), ids);
    assert_eq!(sandbox.run(&["export", "--all"], "").stdout, CHATS);
    assert_eq!(column(&sandbox.json(&["ls"], ""), "title"), json!(["Twin", "Twin", "To Lyon?"]));
    let markdown = sandbox.run(&["export", ids[0].as_str().unwrap(), "--format", "markdown"], "").stdout;
    assert!(markdown.starts_with("# To Lyon?\n\n## system\n\nBe brief.\n"), "{markdown}");
}

#[test]
fn a_file_as_people_save_it_imports_like_a_clean_one() {
    let array = format!("[\n  {}\n]", CHATS.trim().replace('\n', ",\n  ").replace("[{", "[\n    {"));
    let utf16 = "\u{feff}".encode_utf16().chain(CHATS.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for file in [format!("\u{feff}{}", CHATS.replace('\n', "\r\n\r\n")).into_bytes(), array.into(), utf16] {
        let sandbox = Sandbox::new();
        sandbox.json(&["import", "-"], file);
        assert_eq!(sandbox.run(&["export", "--all"], "").stdout, CHATS);
    }
}

#[test]
fn a_bad_line_is_named_and_the_rest_is_imported() {
    let sandbox = Sandbox::new();
    fs::write(
        sandbox.path("chats.jsonl"),
        CHATS.replacen('\n', "\n{\"messages\":[{\"ro\n{\"other\":1}\n", 1),
    )
    .unwrap();
    let outcome = sandbox.run(&["import", "chats.jsonl"], "");
    assert_ends(&outcome, 3, "chats.jsonl:2: ");
    assert_ends(&outcome, 3, "chats.jsonl:3: not a chat");
    assert_eq!(sandbox.run(&["export", "--all"], "").stdout, CHATS);
}

#[test]
fn a_missing_file_or_chat_fails_before_anything_is_done() {
    let sandbox = Sandbox::new();
    assert_ends(&sandbox.run(&["import", "-", "absent.jsonl"], CHATS), 1, "absent.jsonl");
    assert!(!sandbox.path("data").exists());
    let outcome = with_chat(1).run(&["export", "a", "absent"], "");
    assert_eq!((outcome.status, &*outcome.stdout), (1, ""));
}

#[test]
fn only_the_sheaf_format_keeps_everything_and_the_others_say_so() {
    let sandbox = Sandbox::new();
    sandbox.json(&["demo"], "");
    sandbox.json(&["new", "--id", "demo-trip#checkpoints", "--parent", "demo-trip"], "");
    let chats = sandbox.json(&["ls", "--all"], "").len();
    let plain = sandbox.run(&["export", "--all"], "");
    assert_ends(&plain, 0, "leaves out titles");
    assert!(!plain.stdout.contains(r#"{"messages":[]}"#) && plain.stdout.lines().count() >= chats - 1);

    let whole = sandbox.run(&["export", "--all", "--format", "sheaf"], "");
    assert_eq!((whole.status, &*whole.stderr), (0, ""));
    sandbox.json(&["--data", "other", "import", "-"], &whole.stdout);
    assert!(
        sandbox.run(&["--data", "other", "export", "--all", "--format", "sheaf"], "").stdout == whole.stdout
    );
}

#[test]
fn a_folder_is_imported_and_what_is_not_understood_makes_the_status_3() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("in"))
        .and_then(|()| fs::write(sandbox.path("in/chats.jsonl"), CHATS))
        .unwrap();
    assert_eq!(column(&sandbox.json(&["import", "in"], ""), "format"), json!(["openai", "openai", "openai"]));
    assert_ends(&sandbox.run(&["import", "in", "--format", "chatgpt"], ""), 3, "no format");
    assert_ends(&sandbox.run(&["import", "in", "--format", "word"], ""), 2, "claude-code");
    assert_ends(
        &sandbox.run(&["import", "-"], r#"{"messages":[{"x":1}]}"#),
        3,
        "a shape that Sheaf does not know",
    );
    assert_ends(&with_chat(1).run(&["append", "a"], "[\n  {}\n]\n"), 1, "on one line");
}
