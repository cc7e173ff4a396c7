//! The image, the manifests and the chart on a real node.
