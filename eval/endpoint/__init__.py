"""A model behind an OpenAI-compatible URL, which gives text and nothing else."""
