"""The release format: writing, reading, verifying, comparing and exporting a corpus version."""
