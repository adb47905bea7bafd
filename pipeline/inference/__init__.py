"""Scoring, sampling and beam search: all that an attack can ask of a model."""
