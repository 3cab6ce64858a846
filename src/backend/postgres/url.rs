//! A `postgres://` URL. No message repeats it, since it may hold a password.

use std::collections::HashMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::causes;
use super::tls;
use crate::error::{Error, Result};

/// The parameters that the driver does not know, or not fully.
const OWN: [&str; 6] = ["schema", "pool_size", "sslmode", "sslrootcert", "sslcert", "sslkey"];
const POOL_SIZE: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has vanished is given up after about this long.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Settings {
    pub driver: Config,
    pub tls: MakeRustlsConnect,
    /// Safe in SQL between double quotes.
    pub schema: String,
    pub pool_size: usize,
    /// What messages call the server.
    pub server: String,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        // Otherwise a part of the password would be taken for the host, which messages do name.
        let before_host = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        if before_host.is_some_and(|(credentials, _)| credentials.contains(['@', '/', '?'])) {
            return Err(invalid(
                "in a user, a password or a parameter, write @ as %40, / as %2F and ? as %3F",
            ));
        }
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut own, mut rest) = (HashMap::new(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').filter(|(name, _)| OWN.contains(name)) {
                Some((name, value)) => _ = own.insert(name, percent_decode_str(value).decode_utf8_lossy()),
                None => rest.push(parameter),
            }
        }
        let driver = format!("{address}?{}", rest.join("&")).parse();
        let mut driver = driver.map_err(|error| match causes(&error) {
            // The unknown name could be the rest of a password that holds an `&`.
            _ if query.contains("password=") => invalid("check its parameters, and write & in one as %26"),
            problem => invalid(problem),
        })?;
        fill_in_defaults(&mut driver, query)?;
        let own = |name| own.get(name).map(|value| &**value);
        let schema = own("schema").unwrap_or("sheaf");
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_allowed) {
            return Err(invalid("schema must be 1 to 63 letters, digits, `_` or `-`"));
        }
        let pool_size =
            own("pool_size").map_or(Some(POOL_SIZE), |size| size.parse().ok().filter(|size| *size > 1));
        Ok(Self {
            tls: tls::configure(
                &mut driver,
                own("sslmode"),
                own("sslrootcert"),
                own("sslcert").zip(own("sslkey")),
            )?,
            schema: schema.into(),
            pool_size: pool_size.ok_or_else(|| invalid("pool_size must be a number, 2 or more"))?,
            server: describe(&driver),
            driver,
        })
    }
}

pub fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the Postgres URL is not valid: {problem}"))
}

fn fill_in_defaults(driver: &mut Config, query: &str) -> Result<()> {
    if driver.get_hosts().is_empty() && driver.get_hostaddrs().is_empty() {
        return Err(invalid("it names no host; for a socket, add ?host=/var/run/postgresql"));
    }
    if let (None, Ok(password)) = (driver.get_password(), std::env::var("PGPASSWORD")) {
        driver.password(password);
    }
    if driver.get_application_name().is_none() {
        driver.application_name("sheaf");
    }
    if driver.get_connect_timeout().is_none() {
        driver.connect_timeout(CONNECT_TIMEOUT);
    }
    if driver.get_tcp_user_timeout().is_none() && !query.contains("keepalives") {
        driver.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 6);
    }
    Ok(())
}

fn describe(driver: &Config) -> String {
    let host = match driver.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        #[cfg(unix)]
        Some(Host::Unix(directory)) => directory.display().to_string(),
        None => driver.get_hostaddrs()[0].to_string(),
    };
    let database = driver.get_dbname().or(driver.get_user()).unwrap_or_default();
    format!("Postgres at {host}:{}/{database}", driver.get_ports().first().unwrap_or(&5432))
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        let mode = |url| Settings::parse(url).unwrap().driver.get_ssl_mode();
        assert_eq!(mode("postgres://localhost/app"), SslMode::Prefer);
        assert_eq!(mode("postgres://[::1]/app"), SslMode::Prefer);
        assert_eq!(mode("postgres://db.example/app"), SslMode::Require);
        assert_eq!(mode("postgres://localhost,db.example/app"), SslMode::Require);
        assert_eq!(mode("postgres://localhost/app?hostaddr=192.0.2.1"), SslMode::Require);
        assert_eq!(mode("postgres://db.example/app?sslmode=disable"), SslMode::Disable);
    }

    #[test]
    fn a_mistyped_url_is_refused_without_its_password() {
        for url in [
            "postgres://ada:x@hunter2@localhost/app",
            "postgres://ada:x/hunter2@localhost/app",
            "postgres://ada:x?hunter2@localhost/app",
            "postgres://ada:hunter2",
            "postgres://ada:hunter2@localhost:port/app",
            "postgres://ada:hunter2@/app",
            "postgres://localhost/app?password=x@hunter2",
            "postgres://localhost/app?password=x&hunter2=y",
            "postgres://ada:hunter2@localhost/app?sslmode=sometimes",
            "postgres://ada:hunter2@localhost/app?schema=a%22b",
            "postgres://ada:hunter2@localhost/app?pool_size=1",
        ] {
            let error = Settings::parse(url).err().unwrap_or_else(|| panic!("{url} was accepted"));
            assert!(
                matches!(error, Error::Invalid(_)) && !format!("{error:?}").contains("hunter2"),
                "{error}"
            );
        }
    }
}
