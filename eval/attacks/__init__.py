"""One file for each attack, listed in registry.py. None is given the true PII, except to mark its answers."""
