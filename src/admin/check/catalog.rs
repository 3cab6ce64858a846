//! What a person's edit can break in agents, LLM configs and uploads.

use std::io;

use crate::backend::{CheckMode, Finding, Folder};
use crate::error::{Damage, Error, Result};
use crate::model::{LlmConfig, Secret, SecretForm, Upload};
use crate::repo::catalog::names::{self, Named};
use crate::repo::catalog::uploads::Uploads;
use crate::repo::{Document, Documents, Reads, Repo, documents};

pub fn check_name<T: Named>(
    repo: &Repo,
    folder: &Folder,
    _: CheckMode,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let Some(document) = read::<T>(repo, folder)? else { return Ok(()) };
    let holders = repo.read(&[], |view| names::holders(view, &folder.collection(), document.name()))?;
    if let Some(first) = holders.first().filter(|&first| first != folder) {
        let problem = format!("the name {:?} is also that of {}; rename one", document.name(), first.path());
        findings.push(Finding::new(Damage::new(folder.join(T::FILE), None, problem), None));
    }
    Ok(())
}

pub fn check_api_key(
    repo: &Repo,
    folder: &Folder,
    mode: CheckMode,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let Some(config) = read::<LlmConfig>(repo, folder)? else { return Ok(()) };
    let form = config.api_key.as_ref().map(Secret::form);
    if !matches!(form, Some(SecretForm::Clear(key)) if !key.is_empty() && key != Secret::MASK) {
        return Ok(());
    }
    let (problem, repair) = match repo.keyring().is_ok_and(|keyring| keyring.can_seal()) {
        true => ("its API key is in clear", Some("encrypt it")),
        false => ("its API key is in clear; set SHEAF_SECRET_KEY so that repair can encrypt it", None),
    };
    findings.push(Finding::new(Damage::new(folder.join(LlmConfig::FILE), None, problem), repair));
    if mode == CheckMode::Repair && repair.is_some() {
        // Every write encrypts.
        Documents::<LlmConfig>::new(repo).update(config.id, |_| {})?;
    }
    Ok(())
}

pub fn check_upload(repo: &Repo, folder: &Folder, _: CheckMode, findings: &mut Vec<Finding>) -> Result<()> {
    let Some(upload) = read::<Upload>(repo, folder)? else { return Ok(()) };
    let verified = Uploads::uploads(repo).open(upload.id).and_then(|mut content| {
        io::copy(&mut content, &mut io::sink()).map_err(|cause| Error::io(folder.path(), cause))
    });
    match verified {
        Err(Error::Damaged(damage)) => findings.push(Finding::new(damage, None)),
        Ok(_) | Err(Error::NotFound { .. }) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

fn read<T: Document>(repo: &Repo, folder: &Folder) -> Result<Option<T>> {
    repo.read(std::slice::from_ref(folder), |view| documents::read(view, folder))
}
