//! The proxy among real clients and faulty networks.
