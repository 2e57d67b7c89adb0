//! TLS between replicas. They are dialled by address, which no certificate names, so a name proves nothing here.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::tls::{Tls, TlsOptions, certificates};
use crate::error::{Error, Result};

/// Both ends of the worker port.
pub struct PeerTls {
    /// It asks for no client's certificate: a sealed query proves its sender.
    pub own: Arc<Tls>,
    pub connector: TlsConnector,
}

/// Trusts a peer that has this replica's own certificate, or one that a configured authority has signed.
struct Verifier {
    own: Arc<Tls>,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl PeerTls {
    pub fn new(options: &TlsOptions, ca_file: Option<&Path>) -> Result<Self> {
        let own = Arc::new(Tls::new(TlsOptions { client_ca_file: None, ..options.clone() })?);
        let mut authorities = RootCertStore::empty();
        if let Some(path) = ca_file {
            let unreadable =
                |error| Error::invalid(format!("cluster.ca_file: cannot read {}: {error}", path.display()));
            let found = certificates("ca_file", &std::fs::read(path).map_err(unreadable)?);
            let found = found.map_err(|error| error.with_message("cluster.ca_file holds no certificate in PEM"))?;
            authorities.add_parsable_certificates(found);
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier =
            Verifier { own: own.clone(), authorities, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder =
            builder.map_err(Error::internal)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { own, connector: Arc::new(config).into() })
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Verifier")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.own.is_own(certificate) {
            let parsed = certificate.try_into()?;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.authorities,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
