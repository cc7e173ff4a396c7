//! Remote clusters, with real kube-apiservers on separate hosts.
