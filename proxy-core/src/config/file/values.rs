//! The values in a routes file. Each is checked as it is read, so that an error has its line.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::str::FromStr;

use indexmap::IndexSet;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

use crate::config::{AllowList, BadName, BadNetwork, Target};

/// A string, read as a `T`.
pub(super) struct Parsed<T>(pub(super) T);

/// A list of strings, or one string, or nothing. A repeated value counts once.
pub(super) struct List<T>(pub(super) Vec<T>);

/// Where a backend is.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Address {
    Numeric(SocketAddr),
    Named(String),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadAddress {
    #[error(transparent)]
    Name(#[from] BadName),
    #[error("{0:?} has a bad IPv4 address")]
    Ipv4(String),
    #[error("a backend is no URL: write it as host:port, such as 10.0.0.1:6443")]
    Url,
}

/// One entry of `allowFrom`, which may itself be a comma list.
#[derive(PartialEq, Eq)]
pub(super) struct Networks(pub(super) AllowList);

/// Tells a field that is there but null from one that is missing.
pub(super) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        if text.contains('/') {
            return Err(BadAddress::Url);
        }
        let target: Target = text.parse()?;
        if let Ok(address) = target.as_str().parse() {
            return Ok(Self::Numeric(address));
        }
        // A resolver would read 10.0.5 or 010.0.0.5 as some other address.
        if text.bytes().all(|byte| byte.is_ascii_digit() || b".:".contains(&byte)) {
            return Err(BadAddress::Ipv4(text.to_owned()));
        }
        // The name stays as written, because a trailing dot turns the resolver's search list off.
        Ok(Self::Named(text.to_owned()))
    }
}

impl FromStr for Networks {
    type Err = BadNetwork;

    fn from_str(text: &str) -> Result<Self, BadNetwork> {
        text.parse().map(Self)
    }
}

impl Hash for Networks {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.networks().hash(state);
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.trim().parse().map(Self).map_err(D::Error::custom)
    }
}

impl<'de, T: FromStr<Err: Display> + Eq + Hash> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: FromStr<Err: Display> + Eq + Hash> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_unit<E: Error>(self) -> Result<List<T>, E> {
        Ok(List::default())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<List<T>, E> {
        Ok(List(vec![text.trim().parse().map_err(E::custom)?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let mut values = IndexSet::new();
        while let Some(Parsed(value)) = items.next_element()? {
            values.insert(value);
        }
        let mut values = Vec::from_iter(values);
        values.shrink_to_fit();
        Ok(List(values))
    }
}
