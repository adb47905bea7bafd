"""What is found without a model, and what only looks like PII."""
