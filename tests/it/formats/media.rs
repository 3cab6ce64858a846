//! Large inline media is stored once.

use serde_json::json;
use sheafdb::testing::{Throwaway, contents, deterministic};
use sheafdb::*;

use super::chat_of;

/// As PHP and some others write it, with its slashes escaped.
fn captioned(caption: &str) -> Json {
    let image = format!(r#"{{"url": "data:image\/png;base64,{}"}}"#, r"AAA\/".repeat(400_000));
    let parts =
        format!(r#"[{{"type":"text","text":"{caption}"}}, {{"type":"image_url","image_url":{image}}}]"#);
    format!(r#"{{"role":"user",  "content":{parts}, "n": 1.50}}"#).parse().unwrap()
}

fn bytes(store: &Store) -> usize {
    contents(store).unwrap().values().map(Vec::len).sum()
}

#[test]
fn one_image_under_many_captions_is_stored_once_and_comes_back_verbatim() -> Result<()> {
    let store = Throwaway::on_disk(deterministic());
    let bodies = Vec::from_iter((1..=20).map(|number| captioned(&format!("Caption {number}"))));
    let messages = chat_of(&store, bodies.clone());
    assert!((2_000_000..2_050_000).contains(&bytes(&store)));
    assert!(messages.all()?.iter().map(|message| message.body.as_str()).eq(bodies.iter().map(Json::as_str)));
    let header = store.sessions().headers().fetch()?.items.remove(0);
    assert_eq!(header.preview.as_deref(), Some("Caption 20"));

    let fork = store.sessions().fork(&header.id, Some(1))?.id;
    messages.purge(..20)?;
    assert!(messages.all()?[0].body == bodies[19]);
    messages.purge(..)?;
    assert!(store.messages(&fork).all()?[0].body == bodies[0] && store.check()?.is_empty());
    store.sessions().delete(fork)?;
    assert!(bytes(&store) < 10_000);
    Ok(())
}

#[test]
fn a_body_that_looks_like_a_stored_one_is_not_taken_for_it() -> Result<()> {
    let (store, data) = (Store::memory(), "A".repeat(40_000));
    let placeholder = format!("sheaf:blob:{}", blake3::hash(data.as_bytes()));
    let bodies =
        [json!({"a": data}), json!({"a": placeholder}), json!({"a": data, "b": placeholder})].map(Json::from);
    assert!(chat_of(&store, bodies.clone()).all()?.into_iter().map(|message| message.body).eq(bodies));
    Ok(())
}

#[test]
fn an_image_that_was_changed_on_disk_is_damage() {
    let site = crate::faults::site::Site::with_chats(&["a"]);
    site.open().messages("a").append(NewMessage::new(captioned("Look"))).unwrap();
    std::fs::write(&crate::faults::site::files_in(&site.chat("a").join("blobs"))[0], "other").unwrap();
    let page = site.open().messages("a").all().unwrap();
    assert!(page.len() == 3 && page.damage[0].path.contains("blobs"), "{:?}", page.damage);
}
