"""From a corpus to trained models, and the two calls by which attacks see a model."""
