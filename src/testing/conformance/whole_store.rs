//! Namespaces, import and export, statistics and checks.

use super::support::*;
use crate::backend::{Change, Collection, Op};
use crate::*;

/// Replaces an entry below the ports, as a person with an editor would.
fn overwrite(store: &Store, collection: &str, name: &str, entry: &str, mut content: &[u8]) -> Result<()> {
    let folder = Collection::new(collection).folder(name);
    let ops = [(entry.into(), Op::Attach(store.backend().stage(&mut content)?))].into();
    let change = Change { create: true, ops, ..Change::new(folder.clone()) };
    store.backend().lock(&[folder])?.commit(vec![change])
}

fn problems(findings: Vec<Finding>) -> String {
    findings.iter().map(|finding| format!("{}\n", finding.damage)).collect()
}

cases! {
    fn nothing_in_one_namespace_is_reached_from_another(store) {
        let fill = |store: &Store| {
            assert!(store.agents().by_name("guide")?.is_none() && store.sessions().headers().fetch()?.is_empty());
            assert!(store.stats()?.kinds.is_empty());
            store.agents().create(Agent::named("guide"))?;
            assert!(store.collection::<u8>("own").log("l").append_keyed("k", 1)?.1);
            chat(store, "a", 2).map(drop)
        };
        fill(store)?;
        ["Default", "default/conversations", "..", "defaul_"].iter().try_for_each(|name| fill(&store.namespace(name)?))?;
        store.sessions().delete("a")?;
        let left = store.namespaces()?.into_iter().map(|(_, store)| Ok(store.sessions().list().fetch()?.len()));
        assert_eq!(left.sum::<Result<usize>>()?, 4);
        refused!(store.namespace(""), Invalid);
    }

    fn an_import_is_exported_as_it_came_and_adds_nothing_the_second_time(store) {
        let line = "{\"tools\":[{\"n\":1.50}],\"messages\":[{\"role\":\"user\",\"content\":\"Hi\\u0000\"}],\"z\":null}\n";
        let import = || -> Result<usize> {
            let (mut events, file) = (Vec::new(), [line, "{\"messages\":7}\n", line].concat());
            store.import("chats", file.as_bytes(), &ImportOptions::default(), |event| events.push(event))?;
            assert!(matches!(events.remove(0), ImportEvent::Skipped(Damage { line: Some(2), .. })));
            Ok(events.iter().filter(|event| matches!(event, ImportEvent::Stored(chat) if !chat.duplicate)).count())
        };
        assert_eq!([import()?, import()?], [2, 0]);
        let (session, mut exported) = (store.sessions().list().fetch()?.items.remove(0), Vec::new());
        assert_eq!(store.export(session.id, ExportFormat::OpenAi, &mut exported)?, []);
        assert_eq!((&*exported, session.title.as_deref()), (line.as_bytes(), Some("Hi\0")));
    }

    fn statistics_count_every_byte_and_token(store) {
        chat(store, "small", 1)?;
        chat(store, "Large", 2)?.append(NewMessage::user("x").token_count(7))?;
        store.traces("Large").record(Trace::new("in", "out").tokens(30, 4))?;
        let Stats { kinds, chats, damage } = store.stats()?;
        let size = testing::contents(store)?.values().map(|bytes| bytes.len() as u64).sum::<u64>();
        assert_eq!([kinds.iter().map(|sum| sum.bytes).sum::<u64>(), chats[0].bytes + chats[1].bytes], [size; 2]);
        assert_eq!((kinds.iter().map(|sum| sum.tokens).sum::<u64>(), damage), (41, vec![]));
        let ChatStats { id, messages, message_tokens, tokens, .. } = &chats[0];
        assert_eq!((id.as_str(), *messages, *message_tokens, tokens.input), ("Large", 3, 7, 30));
    }

    fn a_check_finds_an_upload_that_has_lost_its_hash(store) {
        store.namespace("other")?.uploads().add(Upload { id: "u".into(), ..Default::default() }, &b"right"[..])?;
        store.refresh()?;
        store.checkpoint()?;
        assert_eq!(store.check()?, []);
        overwrite(store, "other/uploads", "u", "content", b"wrong")?;
        assert!(problems(store.check()?).starts_with("other/uploads/u/content: its content no longer has the hash"));
        assert!(std::io::read_to_string(store.namespace("other")?.uploads().open("u")?).is_err());
    }

    fn a_check_finds_a_name_that_is_used_twice(store) {
        store.agents().create(Agent { id: "a".into(), ..Agent::named("Guide") })?;
        overwrite(store, "default/agents", "b", "agent.json", br#"{"name": "GUIDE"}"#)?;
        assert!(problems(store.check()?).starts_with("default/agents/b/agent.json: the name \"GUIDE\" is also"));
        store.agents().update("b", |agent| agent.name = "Other".into())?;
        assert_eq!(store.check()?, []);
    }

    fn a_check_finds_an_api_key_in_clear_and_repair_encrypts_it(store) {
        overwrite(store, "default/llm-configs", "a", "llm-config.json", br#"{"api_key": "sk-typed"}"#)?;
        let found = problems(store.check()?);
        assert!(found.contains("in clear") && !found.contains("sk-typed"), "{found}");
        assert_eq!(problems(store.repair()?), found);
        assert!(store.check()?.is_empty() && !holds(store, "sk-typed")?);
        assert_eq!(store.llm_configs().reveal(&store.llm_configs().resolve("a")?)?.unwrap().as_str(), "sk-typed");
    }
}
