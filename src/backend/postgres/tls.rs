//! `sslmode`, with libpq's meanings and a safer default.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::invalid;
use crate::error::Result;

/// `roots` is a file of certificates to trust, and `identity` the files of the client's certificate and key.
pub fn configure(
    driver: &mut Config,
    mode: Option<&str>,
    roots: Option<&str>,
    identity: Option<(&str, &str)>,
) -> Result<MakeRustlsConnect> {
    let default = if is_local(driver) && roots.is_none() { "prefer" } else { "verify-full" };
    let (mode, checks_issuer, checks_name) = match mode.unwrap_or(default) {
        "disable" => (SslMode::Disable, false, false),
        "prefer" => (SslMode::Prefer, roots.is_some(), false),
        "require" => (SslMode::Require, roots.is_some(), false),
        // With the system's roots, anybody can get a certificate for some name.
        "verify-ca" => (SslMode::Require, true, roots.is_none_or(|roots| roots == "system")),
        "verify-full" => (SslMode::Require, true, true),
        _ => return Err(invalid("sslmode must be disable, prefer, require, verify-ca or verify-full")),
    };
    driver.ssl_mode(mode);
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots: checks_issuer.then(|| trusted(roots)).transpose()?,
        named: roots
            .filter(|&file| checks_issuer && file != "system")
            .map(certificates)
            .transpose()?
            .unwrap_or_default(),
        checks_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(invalid)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some((certificate, key)) => {
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|error| invalid(format!("{key}: {error}")))?;
            builder.with_client_auth_cert(certificates(certificate)?, key).map_err(invalid)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(MakeRustlsConnect::new(config))
}

fn is_local(driver: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    driver.get_hosts().iter().all(is_local) && driver.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn trusted(file: Option<&str>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => certificates(file)?,
    });
    Ok(roots)
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(invalid(format!("{file} holds no certificate in PEM form"))),
        found => found.map_err(|error| invalid(format!("{file}: {error}"))),
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any issuer.
    roots: Option<RootCertStore>,
    /// The certificates in `sslrootcert`.
    named: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all) {
                // `openssl req -x509` marks its own as an authority's. webpki says so after it has checked the dates.
                Err(error)
                    if self.named.contains(certificate)
                        && error.to_string().contains("CaUsedAsEndEntity") => {}
                verified => verified?,
            }
            self.checks_name.then(|| verify_server_name(&parsed, name)).transpose()?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
