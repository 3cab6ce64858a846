//! An application's own documents and logs.

use super::support::*;
use crate::*;

fn entries(log: &OwnLog<u32>) -> Result<Vec<(u64, u32)>> {
    Ok(log.list().fetch()?.iter().map(|entry| (entry.seq, entry.value)).collect())
}

cases! {
    fn own_documents_are_listed_by_prefix_within_their_collection(store) {
        let items = store.collection::<u32>("own");
        ["a", "a/", "a/1", "a/é", "a0", "A/1", "a_", "b"].iter().try_for_each(|&id| items.save((id, 1)).map(drop))?;
        store.collection::<u32>("Own").save(("a/2", 2))?;
        assert_eq!(ids(&paged(|after| items.list().prefix("a/").after(after).limit(1).fetch())?), ["a/", "a/1", "a/é"]);
        assert_eq!(ids(&items.list().prefix("a_").fetch()?), ["a_"]);
        refused!(store.collection::<u32>("").list().fetch(), Invalid, "empty");
    }

    fn a_value_of_another_type_is_damage_that_hides_nothing_else(store) {
        store.collection::<String>("own").save(("a", ODD_TEXT.into()))?;
        let numbers = store.collection::<f64>("own");
        numbers.save(("b", 0.1 + 0.2))?;
        refused!(numbers.save(("c", f64::NAN)), Invalid, "read back");
        refused!(numbers.get("a"), Damaged);
        let page = numbers.list().fetch()?;
        assert_eq!((page.len(), page[0].value, page.damage.len()), (1, 0.1 + 0.2, 1));
    }

    fn an_own_log_is_appended_to_once_for_each_key(store) {
        let own = store.collection::<u32>("own");
        let log = own.log("Thread/1");
        assert_eq!(entries(&log)?, []);
        log.append(10)?;
        let (entry, is_new) = log.append_keyed(ODD_TEXT, 20)?;
        assert_eq!((is_new, log.append_keyed(ODD_TEXT, 30)?), (true, (entry.clone(), false)));
        assert_eq!((log.get(ODD_TEXT)?.as_ref(), log.get("absent")?), (Some(&entry), None));
        assert_eq!(log.last(1)?.items, [entry]);
        assert_eq!(paged(|after| log.list().after(after).limit(1).fetch())?.len(), 2);
        assert_eq!(ids(&own.logs().list().prefix("Thread/").fetch()?), ["Thread/1"]);
        assert!(own.list().fetch()?.is_empty() && own.logs().delete("Thread/1")? && entries(&log)?.is_empty());
    }

    fn a_rewritten_log_never_uses_a_seq_again(store) {
        let log = store.collection::<u32>("own").log("l");
        (1..=4).try_for_each(|value| log.append_keyed(value.to_string(), value * 10).map(drop))?;
        log.rewrite(|entries| entries.retain(|entry| entry.seq == 2))?;
        assert!(log.append_keyed("4", 50)?.1);
        assert_eq!(entries(&log)?, [(2, 20), (5, 50)]);
        refused!(log.rewrite(|entries| entries.push(entries[0].clone())), AlreadyExists);
        log.rewrite(|entries| entries.insert(1, 30.into()))?;
        assert_eq!(entries(&log)?, [(2, 20), (6, 30), (7, 50)]);
        log.rewrite(Vec::clear)?;
        assert_eq!(log.append(80)?.seq, 8);
    }
}
