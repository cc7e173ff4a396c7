//! All of seedgate that talks to Kubernetes.
