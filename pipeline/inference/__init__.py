"""Scoring, sampling and search: all that an attack can ask of a model."""
