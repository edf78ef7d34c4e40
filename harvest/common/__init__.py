"""Infrastructure for `harvest` and `curate`: errors, records, files, processes and console output."""
