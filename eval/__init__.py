"""Attacks, their statistics, and the report."""
