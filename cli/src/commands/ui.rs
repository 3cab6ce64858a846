//! `ui`.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;
use sheafdb::Store;

use super::Context;
use crate::failure::{Failure, Result};
use crate::viewer::{Live, Viewer};

/// The same from run to run, so that bookmarks last.
const USUAL_PORT: u16 = 7423;

pub fn ui(context: &mut Context, port: Option<u16>) -> Result {
    let failure =
        |cause| Failure::Input(format!("cannot serve on port {}: {cause}", port.unwrap_or(USUAL_PORT)));
    let (store, bind) = (context.reader()?, |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
    let listener = port.map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), bind).map_err(failure)?;
    let location = context.location.clone();
    let watched = move || location.open_to_read(Store::options().watch(true));
    let viewer =
        Viewer::new(Live::start(store, &context.location.namespace, watched)?, listener).map_err(failure)?;
    context.out.either(&json!({ "url": viewer.url() }), viewer.url())?;
    context.out.flush()?;
    viewer.serve().map_err(failure)
}
