"""Train/test leakage audits: leak classification, evidence and reports."""
