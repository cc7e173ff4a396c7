//! Finds all that concerns one tenant, from whatever the operator has at hand.

use std::collections::HashSet;
use std::fmt::Display;

use seedgate_core::config::Problem;
use seedgate_core::{End, Route, Table};

use super::lookup::{By, Lookup};
use super::pasted::{self, Host, Server};
use crate::logging::line::Line;

/// The default finds everything.
#[derive(Default)]
pub(super) struct Search<'a> {
    needle: Option<Needle>,
    lookup: Option<Lookup<'a>>,
    /// The names of the routes that it finds.
    routes: HashSet<&'a str>,
    /// The origins of those routes, as a problem's subject shows them.
    origins: HashSet<String>,
}

enum Needle {
    /// A part of a name or of an address, in lower case.
    Part(String),
    /// A server, which matches only as a whole.
    Whole(Server),
}

impl<'a> Search<'a> {
    /// `text` is part of a name, an address, or the server of a kubeconfig.
    pub(super) fn new(text: &str, table: &'a Table) -> Self {
        let text = pasted::value(text);
        if text.is_empty() {
            return Self::default();
        }
        let server = Server::parse(text);
        let lookup = server.as_ref().map(|server| Lookup::new(table, server));
        let by = lookup.as_ref().and_then(|lookup| lookup.by);
        let is_answered = by.is_some_and(|by| by != By::Default);
        let may_be_dialled = server.as_ref().is_some_and(may_be_dialled);
        let needle = match server.filter(|server| is_whole(server, is_answered)) {
            Some(server) => Needle::Whole(server),
            None => Needle::Part(text.to_lowercase()),
        };

        let all = || table.routes().iter();
        let is_found = |route: &Route| route.name() == text || needle.is_in_route(route);
        let mut found: Vec<_> = all().filter(|route| is_found(route)).collect();
        let lookup = lookup.filter(|_| may_be_dialled || (is_answered && found.is_empty()));
        // A domain or a backend's address is meant as that, and not as a name for the default route.
        if let Some(lookup) = lookup.as_ref().filter(|_| is_answered || found.is_empty()) {
            found.extend(all().filter(|route| lookup.routes.contains(&route.name())));
        }
        Self {
            needle: Some(needle),
            lookup,
            routes: found.iter().map(|route| route.name()).collect(),
            origins: found.iter().map(|route| route.config().origin.to_string()).collect(),
        }
    }

    /// Where the text leads, if it is taken as a server that a client dials.
    pub(super) fn lookup(&self) -> Option<&Lookup<'a>> {
        self.lookup.as_ref()
    }

    pub(super) fn finds_route(&self, name: &str) -> bool {
        self.needle.is_none() || self.routes.contains(name)
    }

    pub(super) fn finds_problem(&self, Problem { subject, reason, message }: &Problem) -> bool {
        let Some(needle) = &self.needle else { return true };
        self.finds_route(subject)
            || self.origins.contains(subject)
            || needle.is_in([subject, *reason, message])
    }

    pub(super) fn finds_line(&self, line: &Line<impl AsRef<str>>) -> bool {
        let Some(needle) = &self.needle else { return true };
        let name = line.name.as_ref().map(AsRef::as_ref);
        let route = line.route.as_ref().map(AsRef::as_ref);
        if route.is_some_and(|route| self.finds_route(route)) {
            return true;
        }
        let mut addresses = line.backend.iter().chain([&line.source]);
        match needle {
            Needle::Part(_) => {
                let reason = line.reason.map(End::as_str);
                needle.is_in([name, route, reason].into_iter().flatten()) || needle.is_in(addresses)
            }
            Needle::Whole(server) => {
                (route.is_none() && needle.is_in(name)) || addresses.any(|&it| server.is(it))
            }
        }
    }
}

impl Needle {
    /// A whole server is not compared with server names: the look-up does that.
    fn is_in_route(&self, route: &Route) -> bool {
        let config = route.config();
        match self {
            Self::Part(_) => {
                self.is_in([&config.name])
                    || self.is_in(&config.sni)
                    || self.is_in(&config.tunnel)
                    || self.is_in(config.port)
                    || self.is_in(config.addresses())
            }
            Self::Whole(server) => {
                config.addresses().any(|address| server.is(address))
                    || (server.port.is_none() && self.is_in(&config.tunnel))
            }
        }
    }

    fn is_in(&self, values: impl IntoIterator<Item = impl Display>) -> bool {
        let mut texts = values.into_iter().map(|value| value.to_string().to_lowercase());
        match self {
            Self::Part(part) => texts.any(|text| has_part(&text, part)),
            Self::Whole(server) => {
                let host = server.host.to_string();
                texts.any(|text| has_host(&text, &host))
            }
        }
    }
}

/// Whether the text can only be meant as a whole server.
fn is_whole(server: &Server, is_answered: bool) -> bool {
    match server.host {
        Host::Address(_) => true,
        Host::Name(_) => may_be_dialled(server) && (server.port.is_some() || is_answered),
    }
}

/// A word without a dot is more likely a part of a route's name, and a bare address a client's.
fn may_be_dialled(server: &Server) -> bool {
    match &server.host {
        Host::Name(name) => server.is_url || name.as_str().contains('.'),
        Host::Address(_) => server.port.is_some(),
    }
}

/// A part with a dot must begin where a label does, so `prod.example` is not in `nonprod.example`.
fn has_part(text: &str, part: &str) -> bool {
    if !part.contains('.') || !part.starts_with(is_in_label) {
        return text.contains(part);
    }
    text.match_indices(part).any(|(start, _)| !text[..start].ends_with(is_in_label))
}

/// Whether `text` has `host`, other than as a part of a longer name or address.
fn has_host(text: &str, host: &str) -> bool {
    text.match_indices(host).any(|(start, _)| {
        let after = &text[start + host.len()..];
        let goes_on = after.strip_prefix('.').unwrap_or(after).starts_with(is_in_label);
        !goes_on && !text[..start].ends_with(|before| is_in_label(before) || before == '.')
    })
}

fn is_in_label(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}
