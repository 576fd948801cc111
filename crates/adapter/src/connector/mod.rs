//! A platform as the config sees it.
