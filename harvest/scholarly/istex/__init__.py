"""Istex, the French archive of scientific documents."""
