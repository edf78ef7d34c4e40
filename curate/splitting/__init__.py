"""Seeded, stratified train/dev/test splits that keep overlapping documents in the same split."""
