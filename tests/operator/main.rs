//! The operator and the manifests against a real kube-apiserver.
