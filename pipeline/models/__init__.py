"""Causal language models: loading them, their tokens and their output head."""
