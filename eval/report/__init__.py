"""The report, as a pure function of the results."""
