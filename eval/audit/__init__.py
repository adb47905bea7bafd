"""Testing the claimed ε by experiment."""
