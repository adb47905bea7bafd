"""Finding PII, and replacing it."""
