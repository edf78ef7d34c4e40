"""The set-similarity join engine that deduplication, splitting and leakage audits share.

A document is a set of shingles. Two documents A and B match if their Jaccard similarity, |A ∩ B| / |A ∪ B|,
or their containment, |A ∩ B| / min(|A|, |B|), reaches a threshold. The engine generates candidate pairs from
an index of small sketches, and then verifies each candidate on the full texts. So the reported scores are
exact, but a matching pair can be missed. Each module's docstring states when.

Terms:
    row: The zero-based position of a document in a corpus, a batch or an index.
    shingle: The uint64 hash of 5 consecutive words (`curate.text.shingles`).
    key: The low 32 bits of a shingle. Indexes store keys, so distinct shingles occasionally collide.
    sketch: A scaled MinHash sample of a document (`curate.text.sketches`): the keys of the shingles whose
        high 32 bits are at most the document's `max_hash`. It has 32 to 64 keys, or all of a short document.
    digest: A uint64 hash of a whole document. Documents with equal digests are exact duplicates.
    entry: A uint64, `key << 32 | payload`. The payload is a row unless stated otherwise. In a sorted array,
        the entries of one key are adjacent and form its posting list.
    stop-shingle: A key that occurs in more than 32 sketches of an index, such as a key of a common footer.
        All other keys are regular keys.
    rank: Of a key, its position in a vocabulary that is sorted by descending document frequency.
    query: A document that is looked up in an index. To do so is to probe the index.
    hit: An occurrence in a query of a key of an indexed sketch.
    candidate: A pair of a query and an indexed document that is worth verifying.
    shard: A batch of documents or keys that one parallel task processes.
    offsets: (items + 1,) int64, such that item `i` is `values[offsets[i]:offsets[i + 1]]` of a flat array.

Entry points:
    self_join: Near-duplicates within one corpus, for deduplication.
    clusters: Connected components of matching documents (union-find), for splitting.
    cross_join: Matching pairs between a test and a train corpus, for audits. It bounds them with `top_k`.
    novelty: The fraction of each test document's shingles that occur anywhere in train.

The first three run these stages:
    1. `index` generates candidates from an inverted index of sketches (`postings`). `stop_shingles` keeps
       the longest posting lists out of it, and `prefix_filter` covers the documents that consist mostly of
       stop-shingles. A small index is in memory behind a Bloom filter (`bloom`). A large index is on disk,
       and is probed by a hash-partitioned shuffle join (`shuffle`).
    2. `verification` counts the shared shingles of each candidate.
    3. `thresholds` decides which verified pairs match.

Kernels often append without a branch: they write `output[count] = value`, then add a condition to `count`.
Casts to `u64` keep Numba from mixing signed and unsigned operands, and remove its check for negative indices.
"""
