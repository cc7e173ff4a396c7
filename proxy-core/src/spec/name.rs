//! The keys of the table. Each is normalised once, by its constructor.

use std::borrow::Borrow;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

/// DNS's limits on a name without its trailing dot, and on each label.
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// A DNS name in lower case without a trailing dot, or `*.` and such a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostName(Box<str>);

/// The `host:port` of a CONNECT request. It is a key: nothing resolves or dials it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(Box<str>);

/// The text is no [`HostName`] or no [`Target`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {fault}")]
pub struct BadName {
    text: String,
    fault: &'static str,
}

impl HostName {
    /// The normalised name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows `*.`, if this is a wildcard.
    pub fn wildcard_suffix(&self) -> Option<&str> {
        self.0.strip_prefix("*.")
    }
}

impl FromStr for HostName {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let name = text.strip_suffix('.').unwrap_or(text);
        check_labels(name.strip_prefix("*.").unwrap_or(name))
            .map_err(|fault| BadName::new(text, fault))?;
        Ok(Self(name.to_ascii_lowercase().into()))
    }
}

impl Target {
    /// The normalised `host:port`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Target {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let bad = |fault: &'static str| BadName::new(text, fault);
        let (host, port) =
            text.rsplit_once(':').ok_or_else(|| bad("has no port: use host:port"))?;
        let port = match port.parse::<u16>() {
            Ok(number @ 1..) if !port.starts_with('+') => number,
            _ => return Err(bad("does not end in a port from 1 to 65535")),
        };
        if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            let address: Ipv6Addr = address.parse().map_err(|_| bad("has a bad IPv6 address"))?;
            return Ok(Self(format!("[{address}]:{port}").into()));
        }
        let host = host.strip_suffix('.').unwrap_or(host);
        check_labels(host).map_err(bad)?;
        let mut key = format!("{host}:{port}");
        key.make_ascii_lowercase();
        Ok(Self(key.into()))
    }
}

impl BadName {
    fn new(text: &str, fault: &'static str) -> Self {
        Self { text: text.chars().take(MAX_NAME).collect(), fault }
    }
}

fn check_labels(name: &str) -> Result<(), &'static str> {
    if name.is_empty() {
        return Err("has no host name");
    }
    if name.len() > MAX_NAME {
        return Err("is longer than 253 characters");
    }
    name.split('.').try_for_each(|label| {
        // Underscores are not legal in host names, but resolvers and TLS clients pass them.
        match label.bytes().find(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte)) {
            Some(b'*') => Err("has a misplaced *: only an SNI name may have one, as a leading *."),
            Some(b':' | b'/') => Err("has a scheme, port or path where a bare host name belongs"),
            Some(0x80..) => Err("is not ASCII: write an international name in its xn-- form"),
            Some(_) => Err("has a character other than letters, digits, '-', '_' and '.'"),
            None if label.is_empty() => Err("has an empty label"),
            None if label.len() > MAX_LABEL => Err("has a label longer than 63 characters"),
            None => Ok(()),
        }
    })
}

impl Borrow<str> for HostName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_a_trailing_dot_make_no_difference() {
        assert_eq!("A.Example.COM.".parse::<HostName>().unwrap().as_str(), "a.example.com");
        assert_eq!("A.B.:0443".parse::<Target>().unwrap().as_str(), "a.b:443");
        assert_eq!("[FD00:0::1]:1".parse::<Target>().unwrap().as_str(), "[fd00::1]:1");
    }

    #[test]
    fn only_a_leading_star_is_a_wildcard() {
        assert_eq!("*.B.c".parse::<HostName>().unwrap().wildcard_suffix(), Some("b.c"));
        for text in ["*", "*.", "a.*.c", "*a.b", "*.*.b"] {
            assert!(text.parse::<HostName>().is_err(), "{text}");
        }
        assert!("*.b:443".parse::<Target>().is_err());
    }

    #[test]
    fn a_bad_name_says_why() {
        let (label, name) = ("a".repeat(64), "a.".repeat(127) + "a");
        for (text, cause) in [
            ("", "no host name"),
            ("a..b", "empty label"),
            ("a.b:443", "scheme, port or path"),
            ("bücher.de", "xn--"),
            ("a\nb", r#""a\nb" has a character"#),
            (&label, "63"),
            (&name, "253"),
        ] {
            let error = text.parse::<HostName>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_target_needs_a_real_port() {
        for text in ["a.b", "a.b:", "a.b:0", "a.b:+1", "a.b:65536", "u@a.b:1", "::1:1", ":1"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
