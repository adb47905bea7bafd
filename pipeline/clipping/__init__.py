"""Ways to compute the sum of the units' clipped gradients."""
