//! The proxy and its preflight against a real kube-apiserver.
