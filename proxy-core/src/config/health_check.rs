//! How a route's backends are checked actively.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const MAX_PATH: usize = 256;

/// An active check: `tcp` for a connect, or a path such as `/readyz` for a GET over HTTPS.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HealthCheck {
    path: Option<Arc<str>>,
}

/// The text names no [`HealthCheck`].
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a health check: use tcp, or an HTTPS path such as /readyz with at most \
     {MAX_PATH} ASCII characters and no spaces"
)]
pub struct BadHealthCheck(String);

impl HealthCheck {
    /// The path to ask for, or `None` if a connect is enough.
    pub(crate) fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }
}

impl FromStr for HealthCheck {
    type Err = BadHealthCheck;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word = text.trim();
        if word.eq_ignore_ascii_case("tcp") {
            return Ok(Self { path: None });
        }
        let is_plain = word.bytes().all(|byte| byte.is_ascii_graphic());
        if word.starts_with('/') && is_plain && word.len() <= MAX_PATH {
            return Ok(Self { path: Some(word.into()) });
        }
        Err(BadHealthCheck(text.chars().take(64).collect()))
    }
}

impl fmt::Display for HealthCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path().unwrap_or("tcp"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_is_tcp_or_a_path_that_can_add_nothing_to_the_request() {
        for (text, shown) in [(" TCP", "tcp"), ("/readyz?exclude=etcd\n", "/readyz?exclude=etcd")] {
            assert_eq!(text.parse::<HealthCheck>().unwrap().to_string(), shown);
        }
        for text in ["", "readyz", "true", "/a b", "/a\r\nHost: b", "/é", &"/".repeat(257)] {
            assert!(text.parse::<HealthCheck>().is_err(), "{text:?}");
        }
    }
}
