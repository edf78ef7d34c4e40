"""The labels and the features of the edit intention classifier. No feature identifies a specific word."""

from rapidfuzz.distance import Levenshtein, Postfix, Prefix
from rapidfuzz.fuzz import ratio

from curate.papers.alignment.tokens import TokenClass, TokenSequence
from curate.papers.alignment.word_diff import Change

INTENTIONS = ("content", "language", "grammar_typo", "format")

# Longer edits are truncated: their length is the relevant feature, and comparison takes quadratic time.
_MAX_COMPARED_CHARACTERS = 400
_CONTEXT_TOKENS = 80
_PUNCTUATION_CLASSES = range(TokenClass.SENTENCE_END, TokenClass.NUMBER)
_FUNCTION_WORD_CLASSES = range(TokenClass.ARTICLE, TokenClass.ABBREVIATION)
_LEXICAL_CLASSES = range(TokenClass.ADVERB, TokenClass.WORD + 1)


def compute_intention_features(old: TokenSequence, new: TokenSequence, change: Change) -> list[float]:
    """Return the feature vector of `change` from `old` to `new`. The fitted model fixes the order."""
    old_keys, new_keys = old.keys[change.old_slice], new.keys[change.new_slice]
    old_classes, new_classes = old.classes[change.old_slice], new.classes[change.new_slice]
    classes = old_classes + new_classes
    class_counts = [0] * len(TokenClass)
    for token_class in classes:
        class_counts[token_class] += 1
    punctuation_count, function_word_count, lexical_count = (
        sum(class_counts[class_range.start : class_range.stop])
        for class_range in (_PUNCTUATION_CLASSES, _FUNCTION_WORD_CLASSES, _LEXICAL_CLASSES)
    )
    old_text = "".join(old_keys)[:_MAX_COMPARED_CHARACTERS]
    new_text = "".join(new_keys)[:_MAX_COMPARED_CHARACTERS]
    old_content = _join_content_words(old_keys, old_classes)
    new_content = _join_content_words(new_keys, new_classes)
    shorter_text, longer_text = sorted((old_text, new_text), key=len)
    longer_keys = max(old_keys, new_keys, key=len)
    # The main side is the one with more changed tokens, or the new side in a tie.
    main_side, main_slice = (
        (old, change.old_slice) if change.removed_count > change.added_count else (new, change.new_slice)
    )
    opposite_side, opposite_slice = (new, change.new_slice) if main_side is old else (old, change.old_slice)
    context_keys = set(
        opposite_side.keys[
            max(opposite_slice.start - _CONTEXT_TOKENS, 0) : opposite_slice.stop + _CONTEXT_TOKENS
        ]
    )
    return [
        change.removed_count,
        change.added_count,
        min(change.removed_count, change.added_count),
        len(classes),
        len(longer_text),
        len(new_text) - len(old_text),
        *class_counts[1:],
        lexical_count,
        punctuation_count / len(classes),
        function_word_count / len(classes),
        lexical_count / len(classes),
        (punctuation_count + class_counts[TokenClass.ABBREVIATION] + class_counts[TokenClass.NUMBER])
        / len(classes),
        ratio(old_text, new_text),
        Levenshtein.distance(old_text, new_text),
        Prefix.similarity(old_text, new_text) / max(len(shorter_text), 1),
        Postfix.similarity(old_text, new_text) / max(len(shorter_text), 1),
        ratio(old_content, new_content) if old_content or new_content else -1,
        Prefix.similarity(old_content, new_content),
        abs(len(old_content) - len(new_content)),
        len(set(old_keys) & set(new_keys)) / len(longer_keys),
        sum(key in context_keys for key in longer_keys) / len(longer_keys),
        max(
            _score_acronym(old.forms[change.old_slice], new_keys),
            _score_acronym(new.forms[change.new_slice], old_keys),
        ),
        main_side.classes[main_slice.start - 1] if main_slice.start else TokenClass.BOUNDARY,
        main_side.classes[main_slice.start],
        main_side.classes[main_slice.stop - 1],
        main_side.classes[main_slice.stop]
        if main_slice.stop < len(main_side.classes)
        else TokenClass.BOUNDARY,
    ]


def _join_content_words(keys: list[str], classes: list[TokenClass]) -> str:
    """Concatenate the content words among `keys`, sorted so that the result is independent of word order."""
    content_words = (
        key for key, token_class in zip(keys, classes, strict=True) if token_class >= TokenClass.ABBREVIATION
    )
    return "".join(sorted(content_words))[:_MAX_COMPARED_CHARACTERS]


def _score_acronym(short_form: list[str], long_form: list[str]) -> float:
    """Return how well, 0 to 100, an upper-case last token of `short_form` matches `long_form`'s initials."""
    if not (short_form and short_form[-1].isupper() and len(short_form) < len(long_form)):
        return 0
    initials = "".join(token[0] for token in long_form[:_CONTEXT_TOKENS])
    return ratio(short_form[-1].lower()[:_MAX_COMPARED_CHARACTERS], initials)
