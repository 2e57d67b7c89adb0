//! A folder or an object-store prefix, and the fence that keeps names inside the allowed ones.

use std::path::{Component, Path as FilePath, PathBuf};

use object_store::path::Path;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Kind, Result};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b'"').add(b'<').add(b'>');

/// An absolute path, or a URI. It has no `..` and no slash at its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location(String);

impl Location {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &FilePath) -> Result<Self> {
        let refuse = |problem| Error::invalid(format!("the location is not valid: {problem}"));
        if text.is_empty() || text.contains(char::is_control) {
            return Err(refuse("it is empty or has control characters"));
        }
        if !text.contains("://") && !text.starts_with("file:/") {
            return Self::folder(&base.join(text));
        }
        let url = url::Url::parse(text).map_err(|_| refuse("it is not a URI"))?;
        if url.scheme() == "file" {
            return Self::folder(&url.to_file_path().map_err(|()| refuse("a file URI needs an absolute path"))?);
        }
        let has_login = url.password().is_some() || (!url.username().is_empty() && url.scheme() != "abfss");
        if url.host_str().is_none_or(str::is_empty) || url.query().or(url.fragment()).is_some() || has_login {
            return Err(refuse("a URI needs a bucket or host, and takes no login, query or fragment"));
        }
        let decoded = percent_decode_str(url.path()).decode_utf8().map_err(|_| refuse("it is not UTF-8"))?;
        let segments = decoded.split('/').filter(|segment| !segment.is_empty());
        if segments.clone().any(|segment| segment == "." || segment == ".." || segment.contains('\\')) {
            return Err(refuse("it has an encoded '..' or a backslash"));
        }
        let scheme = if url.scheme() == "s3a" { "s3" } else { url.scheme() };
        Ok(segments.fold(Self(format!("{scheme}://{}", url.authority())), |location, segment| location.join(segment)))
    }

    fn folder(path: &FilePath) -> Result<Self> {
        let mut plain = PathBuf::new();
        for component in std::path::absolute(path)?.components() {
            if component == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(component);
            }
        }
        plain.into_os_string().into_string().map(Self).map_err(|_| Error::invalid("the location is not UTF-8"))
    }

    pub fn uri(&self) -> &str {
        &self.0
    }

    pub fn local(&self) -> Option<&FilePath> {
        self.0.starts_with('/').then(|| FilePath::new(&self.0))
    }

    /// The scheme and authority; empty on local disk.
    pub fn bucket(&self) -> &str {
        let Some((scheme, rest)) = self.0.split_once("://").filter(|_| self.local().is_none()) else { return "" };
        &self.0[..scheme.len() + 3 + rest.find('/').unwrap_or(rest.len())]
    }

    pub fn is_store(&self) -> bool {
        self.local().is_some()
            || ["s3://", "gs://", "az://", "abfss://"].iter().any(|scheme| self.0.starts_with(scheme))
    }

    pub fn path(&self) -> Result<Path> {
        let path = &self.0[self.bucket().len()..];
        let parsed = if self.local().is_some() { Path::parse(path) } else { Path::from_url_path(path) };
        parsed.map_err(|error| Error::invalid("the location is not a valid path").caused_by(error))
    }

    pub fn join(&self, segment: &str) -> Self {
        match self.local() {
            Some(_) => Self(format!("{}/{segment}", self.0.trim_end_matches('/'))),
            None => Self(format!("{}/{}", self.0, utf8_percent_encode(segment, ESCAPED))),
        }
    }

    /// None for a bucket, and for the root.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/')?;
        (!parent.is_empty() && parent.len() >= self.bucket().len()).then(|| Self(parent.into()))
    }

    /// With symbolic links followed, as far as the path exists.
    pub fn real(&self) -> Self {
        let resolve = |path: &FilePath| {
            let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
            // A link that leads nowhere could later lead anywhere, so it lies in no fence.
            let real = existing.canonicalize().unwrap_or_else(|_| "/\0".into());
            Some(Self(real.join(path.strip_prefix(existing).ok()?).to_str()?.trim_end_matches('/').into()))
        };
        self.local().and_then(resolve).filter(|real| !real.0.is_empty()).unwrap_or_else(|| self.clone())
    }

    fn contains(&self, inner: &Self) -> bool {
        inner.0.strip_prefix(self.0.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// The locations under which something may lie.
#[derive(Clone, Debug, Default)]
pub struct Fence(pub Vec<Location>);

impl Fence {
    pub fn allows(&self, location: &Location) -> bool {
        let real = location.real();
        self.0.iter().any(|root| root.contains(&real)) || self.0.iter().any(|root| root.real().contains(&real))
    }

    pub fn check(&self, what: &str, location: &Location) -> Result<()> {
        if !self.allows(location) {
            return Err(Error::new(Kind::PermissionDenied, format!("{what} is outside allowed_locations")));
        }
        Ok(())
    }

    pub fn with(&self, root: &Location) -> Self {
        Self(std::iter::once(root).chain(&self.0).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_leaves_the_fence() {
        let parse = |text| Location::parse(text, FilePath::new("/no/such"));
        let fence = Fence(vec![parse("s3://b/w/").unwrap(), parse("w").unwrap()]);
        for inside in ["s3://b/w/a b.lance", "s3://b//w", "w/x/../y", "file:///no/such/w/t"] {
            assert!(fence.allows(&parse(inside).unwrap()), "{inside}");
        }
        for outside in ["s3://b/w2", "s3://b/w/../x", "s3://b/w/%2e%2e/x", "s3://b/w/..%2fx", "s3://b2/w", "w/../x"] {
            assert!(!parse(outside).is_ok_and(|location| fence.allows(&location)), "{outside}");
        }
    }
}
