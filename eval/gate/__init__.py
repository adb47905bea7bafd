"""Holding a model against a policy."""
