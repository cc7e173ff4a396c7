//! A port to listen on, and how its clients select a route.

/// One listening port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ListenerConfig {
    /// What its clients send first.
    pub protocol: Protocol,
    /// The port's number.
    pub port: u16,
}

/// How a listener finds a client's route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// By the server name in the TLS ClientHello.
    Tls,
    /// By the target of an HTTP/1 or HTTP/2 CONNECT request.
    Connect,
    /// By the port alone. Nothing is read first, so the backend may speak first.
    Tcp,
}

impl ListenerConfig {
    /// A listener for `protocol` on `port`.
    pub fn new(protocol: Protocol, port: u16) -> Self {
        Self { protocol, port }
    }
}
