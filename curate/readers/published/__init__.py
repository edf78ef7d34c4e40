"""Readers for the layouts of published benchmarks. Their records use the canonical field names."""

from curate.readers.published import corenlp, inspec, istex, reuters, source_target, tei, text_files, wikinews

# In order of precedence. Each reader claims the files that it recognises from a shared `FileSet`.
READERS = (
    istex.read_tables,
    inspec.read_tables,
    source_target.read_tables,
    text_files.read_tables_with_keys,
    corenlp.read_tables,
    tei.read_tables,
    wikinews.read_tables,
    reuters.read_tables,
)
