//! TLS for the listener. The files are looked at for each new connection, so a renewal needs no restart.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::error::{Error, Result};

/// The keys of `[tls]`.
#[derive(Clone)]
pub struct TlsOptions {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub client_ca_file: Option<PathBuf>,
}

/// The certificate chain, the key, and the clients' authorities.
type Files = [Vec<u8>; 3];

/// The certificate in use, which follows its files.
pub struct Tls {
    options: TlsOptions,
    current: Mutex<(Files, Arc<ServerConfig>)>,
    /// The certificate chain that the files held before, in PEM.
    earlier: Mutex<Vec<u8>>,
}

fn read(options: &TlsOptions) -> Result<Files> {
    let read = |key: &str, path: &PathBuf| {
        std::fs::read(path)
            .map_err(|error| Error::invalid(format!("tls.{key}: cannot read {}: {error}", path.display())))
    };
    let authorities = options.client_ca_file.as_ref().map(|path| read("client_ca_file", path)).transpose()?;
    Ok([read("cert_file", &options.cert_file)?, read("key_file", &options.key_file)?, authorities.unwrap_or_default()])
}

pub fn certificates(key: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Error::invalid(format!("tls.{key} holds no certificate in PEM")))
}

fn configure(options: &TlsOptions, [chain, key, authorities]: &Files) -> Result<Arc<ServerConfig>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = if options.client_ca_file.is_some() {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("client_ca_file", authorities)?);
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|error| Error::invalid(format!("tls.client_ca_file: {error}")))?
    } else {
        WebPkiClientVerifier::no_client_auth()
    };
    let key =
        PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::invalid("tls.key_file holds no private key in PEM"))?;
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(Error::internal)?;
    let config = builder.with_client_cert_verifier(verifier).with_single_cert(certificates("cert_file", chain)?, key);
    Ok(config.map_err(|error| Error::invalid(format!("tls.key_file does not fit tls.cert_file: {error}")))?.into())
}

impl Tls {
    pub fn new(options: TlsOptions) -> Result<Self> {
        let files = read(&options)?;
        let config = configure(&options, &files)?;
        Ok(Self { options, current: (files, config).into(), earlier: Mutex::default() })
    }

    /// While only one of the files has been replaced, the old pair stays in use.
    fn renewed(&self) -> Arc<ServerConfig> {
        let (known, config) = &mut *self.current.lock();
        if let Some(files) = read(&self.options).ok().filter(|files| files != known) {
            match configure(&self.options, &files) {
                Ok(renewed) => *config = renewed,
                Err(error) => tracing::warn!(error = error.message(), "the changed TLS files are not in use"),
            }
            if files[0] != known[0] {
                self.earlier.lock().clone_from(&known[0]);
            }
            *known = files;
        }
        config.clone()
    }

    pub fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = Arc::unwrap_or_clone(self.renewed());
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    /// Whether this is the server's certificate, or the one before it.
    pub fn is_own(&self, certificate: &CertificateDer<'_>) -> bool {
        self.renewed();
        let begins = |chain: &[u8]| CertificateDer::from_pem_slice(chain).is_ok_and(|first| first == *certificate);
        let is_current = begins(&self.current.lock().0[0]);
        is_current || begins(&self.earlier.lock())
    }
}
