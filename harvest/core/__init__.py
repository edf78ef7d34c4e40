"""The raw store, its responses, WARC files and the `Source` interface."""
