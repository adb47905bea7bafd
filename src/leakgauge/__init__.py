"""Measure how much personal information a fine-tuned language model leaks."""
