"""News sources: article discovery, fetching and extraction."""
