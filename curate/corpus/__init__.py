"""An out-of-core corpus: texts stay on disk, and only ids and a few numbers per record are in memory."""

from curate.corpus.corpus import Corpus
from curate.corpus.loader import Inputs, load_corpus, load_nonempty_corpus, open_inputs
from curate.corpus.writer import write_records

__all__ = ["Corpus", "Inputs", "load_corpus", "load_nonempty_corpus", "open_inputs", "write_records"]
