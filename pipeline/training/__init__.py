"""The training loop and its optimiser step, with DP or without."""
