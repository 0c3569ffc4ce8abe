"""Bundles within a frame, and tracks across time."""
