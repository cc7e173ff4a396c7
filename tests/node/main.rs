//! The image, the manifests, the chart and the migration guides on a real node.
//!
//! scripts/test-node builds the images and runs this.

mod agents;
mod bare_metal;
mod bridge;
mod gateways;
mod guide;
mod install;
mod migration;
mod outage;
mod page;
mod per_cluster;
mod seed;
mod stock;
mod traffic;
mod troubleshooting;
mod tunnel;
