"""One reader for each kind of corpus. Each gives a record, or the reason why not, for every row."""
