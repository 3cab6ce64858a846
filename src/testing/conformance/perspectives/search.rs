use super::super::support::*;
use super::{said, second};
use crate::graph::{Audience, NewMemory, Place};
use crate::search::{Hit, Search};
use crate::*;

fn found(search: Search<Hit>) -> Result<Vec<String>> {
    Ok(search.fetch()?.whole()?.iter().map(|hit| format!("{}#{}", hit.session, hit.message.seq)).collect())
}

cases! {
    fn hits_are_ranked_and_ignore_case_and_accents(store) {
        let texts = ["A train, and then a long walk through the town", "Night TRAIN to Orléans", "train train", "明日は東京から京都へ行きます", "我想去北京旅行"];
        chat(store, "A", 0)?.append_all(texts.map(NewMessage::user))?;
        assert_eq!(found(store.search("train"))?, ["A#3", "A#2", "A#1"]);
        assert_eq!(found(store.search("train").limit(1))?, ["A#3"]);
        for (query, hits) in [("orleans train", 1), (r#""night train""#, 1), (r#""train night""#, 0), ("京都", 1), ("北京", 1), ("京北", 0)] {
            assert_eq!(found(store.search(query))?.len(), hits, "{query}");
        }
        let snippet = store.search("ORLEANS").fetch()?.items.remove(0).snippet;
        assert_eq!(&snippet.text[snippet.highlights[0].clone()], "Orléans");
    }

    fn any_text_is_a_query(store) {
        chat(store, "a", 0)?.append_all([NewMessage::user(ODD_TEXT), call(&["c1"]), NewMessage::user("long ".repeat(40_000) + "tail")])?;
        for query in ["", " ", "\"", "*", "(", "a:b OR -c~2^", "\0", &"x".repeat(100_000), &"a b c ".repeat(5000)] {
            assert!(found(store.search(query))?.is_empty());
        }
        assert_eq!([found(store.search(ODD_TEXT))?, found(store.search("find"))?, found(store.search("tail"))?], [["a#1"], ["a#2"], ["a#3"]]);
    }

    fn hits_are_filtered_by_user_session_and_time(store) {
        for (id, user, at) in [("a", "ada", 1), ("b", "ada", 2), ("c", "bob", 3)] {
            store.sessions().create(NewSession::for_user(user).id(id))?;
            store.messages(id).append(NewMessage::user("train").at(second(at)))?;
        }
        assert_eq!(found(store.search("train").user("ada"))?, ["b#1", "a#1"]);
        assert_eq!(found(store.search("train").session("a"))?, ["a#1"]);
        assert_eq!(found(store.search("train").since(second(2)).before(second(3)))?, ["b#1"]);
        assert!(found(store.namespace("other")?.search("train"))?.is_empty());
    }

    fn a_limit_cuts_the_ranking_and_changes_nothing_else(store) {
        let (messages, mut number) = (chat(store, "a", 0)?, 1usize);
        // Parts with unlike lengths, each of many blocks, since they are ranked in any order.
        for (count, longest) in [(1500, 12), (600, 300), (300, 3)] {
            let mut below = |bound| {
                number = number * 48_271 % 0x7fff_ffff;
                number % bound
            };
            let mut text = || String::from_iter((0..=below(longest)).map(|_| ["p ", "q ", "r ", "s ", "t ", "u "][below(6)]));
            messages.append_all((0..count).map(|at| NewMessage::user(text()).at(second(at))))?;
            for query in ["p", "q", "r", "s", "t u", "t u p"] {
                let all = found(store.search(query).limit(usize::MAX))?;
                [1, 2, 3, 5, 10, 20].into_iter().try_for_each(|limit| found(store.search(query).limit(limit)).map(|best| assert_eq!(best, all[..limit])))?;
            }
        }
    }

    fn the_index_follows_every_kind_of_change(store) {
        let messages = chat(store, "a", 0)?;
        for round in 1..=30 {
            messages.append(NewMessage::user("train"))?;
            assert_eq!(found(store.search("train").limit(99))?.len(), round);
        }
        messages.retract(2..)?;
        assert_eq!(found(store.search("train").limit(1))?, ["a#1"]);
        messages.restore(2..=2).and(messages.purge(1..=1))?;
        assert_eq!(found(store.search("train"))?, ["a#2"]);
        store.sessions().delete("a")?;
        chat(store, "a", 0)?.append_all(["boat", "boat"].map(NewMessage::user))?;
        assert_eq!([found(store.search("train"))?.len(), found(store.search("boat"))?.len()], [0, 2]);
    }

    fn the_order_of_a_turns_hits_tells_nothing_of_what_it_may_not_hear(store) {
        let orders = ["alice", "bertha"].map(|secret| -> crate::Result<Vec<String>> {
            let (scout, own) = (store.perspective(secret)?, Place::from("E").members(["eve"]));
            scout.capture(said(Place::from("D").members(["ada"]), "ada", "1", secret))?;
            scout.capture(said(own.clone(), "eve", "1", "alice alice bertha").at(second(1)))?;
            let turn = scout.capture(said(own, "eve", "2", "alice bertha bertha").at(second(2)))?.conversation;
            Ok(scout.context(turn).search("alice bertha").fetch()?.into_iter().map(|hit| hit.snippet.text).collect())
        });
        let [one, other] = orders;
        assert_eq!((one.as_ref().map(Vec::len).ok(), one?), (Some(2), other?));
    }

    fn a_turns_search_finds_only_what_may_enter(store) {
        let scout = store.perspective("scout")?;
        let private = scout.capture(said(Place::from("D").members(["ada"]), "ada", "1", "my salary"))?;
        let team = scout.capture(said(Place::from("C").members(["ada", "bob"]), "bob", "1", "the salary bands"))?;
        let memory = NewMemory::new("her salary", Audience::Everyone).citing(private.reference());
        let memory = scout.memories().remember(memory)?;
        let hits = |turn, query| scout.context(turn).search(query).fetch().map(|page| page.len());
        assert_eq!([hits(&private.conversation, "salary")?, hits(&team.conversation, "salary")?], [3, 1]);
        assert_eq!(scout.search_unfiltered("salary").user("bob").fetch()?[0].source, team.reference().into());
        scout.memories().revise(&memory.id, NewMemory::new("her wage", Audience::Everyone))?;
        assert_eq!([hits(&private.conversation, "her salary")?, hits(&private.conversation, "wage")?], [0, 1]);
    }
}
