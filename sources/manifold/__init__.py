"""Manifold's API."""
