"""Runs one Hermes-format plugin or gateway hook, and speaks the plugin protocol for it."""
