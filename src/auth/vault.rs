//! Encrypts the credentials that are stored or handed to clients: a nonce, then AES-256-GCM.

use std::io::Write;
use std::path::PathBuf;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::error::{Error, Kind, Result};
use crate::model::digest;

/// Seals and opens credentials.
pub struct Vault {
    /// The current secret comes first.
    secrets: Vec<String>,
}

impl Vault {
    pub fn new(secrets: Vec<String>) -> Self {
        Self { secrets }
    }

    /// Whether every replica has the key.
    pub fn is_shared(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// Each purpose has a key of its own, so that a ticket cannot pass for a stored catalog.
    fn key(secret: &str, purpose: &str) -> Result<LessSafeKey> {
        let key = UnboundKey::new(&AES_256_GCM, &digest(["lancegate vault 1", purpose, secret]));
        Ok(LessSafeKey::new(key.map_err(Error::internal)?))
    }

    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let secret = self.secrets.first().cloned().map_or_else(own_secret, Ok)?;
        let nonce = rand::random::<[u8; NONCE_LEN]>();
        let mut sealed = plain.to_vec();
        Self::key(&secret, purpose)?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
            .map_err(Error::internal)?;
        Ok([&nonce[..], &sealed].concat())
    }

    /// None if it is damaged, or was sealed with a secret that this server lacks.
    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        if !self.is_shared() {
            return Self::open_with_own_secret(purpose, sealed);
        }
        self.secrets.iter().find_map(|secret| Self::open_with(secret, purpose, sealed))
    }

    /// For what was stored before the server had `auth.secret`.
    pub fn open_with_own_secret(purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        Self::open_with(&std::fs::read_to_string(own_secret_path()?).ok()?, purpose, sealed)
    }

    fn open_with(secret: &str, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let key = Self::key(secret, purpose).ok()?;
        let mut buffer = sealed.to_vec();
        Some(key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut buffer).ok()?.to_vec())
    }
}

fn own_secret_path() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("lancegate/key"))
}

/// Without `[auth]`: a generated secret in the user's configuration folder.
fn own_secret() -> Result<String> {
    let read_or_make = || {
        let path = own_secret_path().ok_or(std::io::ErrorKind::NotFound)?;
        if let (false, Some(folder)) = (path.exists(), path.parent()) {
            std::fs::create_dir_all(folder)?;
            // Only its owner can read a temporary file. Of two servers that race, one file wins.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            write!(file, "{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())?;
            file.as_file().sync_all()?;
            drop(file.persist_noclobber(&path));
        }
        std::fs::read_to_string(path)
    };
    read_or_make().map_err(|error: std::io::Error| {
        let message = "credentials need a key: set auth.secret, or make the user's configuration folder writable";
        Error::new(Kind::FailedPrecondition, message).caused_by(error)
    })
}
