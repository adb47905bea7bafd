"""One file for each attack. None is given the true PII, except to mark its answers."""
