"""PubMed, through E-utilities or from its baseline and update files."""
