"""A synthetic newspaper on which the entire toolkit runs without network access."""
