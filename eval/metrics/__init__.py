"""From per-trial outcomes to results and a verdict."""
