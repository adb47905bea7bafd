"""Records, corpora, the split and the run folder."""
