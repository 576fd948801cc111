//! Platforms that a program adds as connectors.
