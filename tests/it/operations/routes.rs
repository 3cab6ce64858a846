use sheafdb::testing::{Throwaway, contents};
use sheafdb::*;

use super::frozen;
use crate::faults::site::{PATIENCE, Site};

#[test]
fn each_section_can_be_kept_elsewhere() {
    use Section::*;
    for section in [Agents, Chats, Collections, LlmConfigs, Perspectives, Uploads, Workflows, Workspaces] {
        let elsewhere = tempfile::tempdir().unwrap();
        let store = Throwaway::in_memory(Store::options().route(section, elsewhere.path()))
            .with_fixture(frozen::PATH);
        frozen::read_every_kind(&store).unwrap();
        let only = Store::memory();
        store.copy_to(&only, &CopyOptions { sections: vec![section], overwrite: false }, |_| {}).unwrap();
        let kept = contents(&Store::open(elsewhere.path()).unwrap()).unwrap();
        assert!(!kept.is_empty() && kept == contents(&only).unwrap(), "{section}");
        #[cfg(feature = "backup")]
        {
            let (file, restored) = (elsewhere.path().join("backup"), Store::memory());
            store
                .backup(&file, |_| {})
                .and_then(|_| restored.restore(&Archive::open(file)?, |_| {}))
                .unwrap();
            assert!(contents(&restored).unwrap() == contents(&store).unwrap());
        }
    }
}

#[test]
fn a_batch_that_spans_two_backends_is_refused() {
    let store = Throwaway::on_disk(Store::options().route(Section::Chats, "memory:"));
    let (mut batch, mut changes) = (store.batch(), store.subscribe().unwrap());
    batch.sessions().create(NewSession::new());
    batch.agents().create(Agent::named("guide"));
    assert!(batch.commit().unwrap_err().to_string().contains("different backends"));
    assert!(contents(&store).unwrap().is_empty());

    let chat = store.sessions().create(NewSession::new()).unwrap().id;
    store.workspace(&chat).write("staged elsewhere", &b"text"[..]).unwrap();
    assert_eq!(changes.recv_timeout(PATIENCE).unwrap().unwrap().id, chat);
}

#[test]
fn a_store_remembers_its_routes() -> Result<()> {
    let (main, volume) = (Site::empty(), Site::empty());
    let routed = || Store::options().route(Section::Uploads, volume.root());
    routed().open(main.root())?.uploads().add(Upload::named("map"), &b"bytes"[..])?;
    for options in
        [Store::options(), Store::options().access(Access::ReadOnly), Store::options().namespace("other")]
    {
        let error = options.open(main.root()).unwrap_err().to_string();
        assert!(
            error.contains("--route uploads=") && error.contains(volume.root().to_str().unwrap()),
            "{error}"
        );
    }
    let unmounted = volume.root().join("absent");
    assert!(
        Store::options().route(Section::Uploads, &unmounted).open(main.root()).is_err()
            && !unmounted.exists()
    );

    let copy = Site::empty();
    routed().open(main.root())?.copy_to(&copy.open(), &CopyOptions::default(), |_| {})?;
    assert_eq!(copy.open().uploads().list().fetch()?.len(), 1, "a copy holds everything itself");
    Store::options().forget_route(Section::Uploads).open(main.root())?;
    assert!(main.open().uploads().list().fetch()?.is_empty() && main.open().check()?.is_empty());
    Ok(())
}
