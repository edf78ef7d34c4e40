"""Sources of scholarly texts."""
