"""The build, refresh, dedup, split and convert operations, which apply steps and record every removal."""
