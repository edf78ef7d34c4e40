"""Rule-based removal of citations from a paragraph, which keeps its sentences grammatical."""

import re

# Delimit the text of each citation that the TEI tags. They are invalid in XML, so no paper contains them.
CITATION_START, CITATION_END = "\x02", "\x03"
# Replaces a citation that the sentence uses as a noun. It is the same when references are renumbered.
CITATION_PLACEHOLDER = "[CITATION]"
# Temporarily stands where a citation was removed, until `_replace_removed_run` examines the context.
_REMOVED = "\x04"

_YEAR = r"(?:1[89]|20)\d\d[a-z]?(?:,[a-z]\b)*"
# One or more years, optionally followed by a page range.
_YEARS = rf"{_YEAR}(?:[,;] ?{_YEAR})*(?:[,:] ?(?:pp?\. ?)?\d+(?:[-–]\d+)?)?"
_NAME = r"(?:(?:van|von|de|der|den|del|di|la|le) ){0,2}[^\W\da-z_][\w'’´-]{0,40}\.?"
_AUTHORS = rf"{_NAME}(?:,? (?:and |& |et )?{_NAME}){{0,5}}(?: et\.? al\.?)?"
_MONTH = r"(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber"
# An untagged citation needs a comma or a second author before the year, which excludes "(SemEval 2010)".
_AUTHOR_YEAR = re.compile(
    rf"(?!(?:{_MONTH})\b)(?:{_AUTHORS}(?:, ?|(?<=al\.) )|{_NAME} (?:and|&) {_NAME} ){_YEARS}|{_YEARS}"
)
_INTRODUCTORY_PHRASE = re.compile(
    r"(?:(?:see(?! et al)|also|e\.g\.|eg|cf\.|i\.e\.|for example|for instance|voir)[ ,:]*)*",
    re.IGNORECASE,
)
_TAGGED_CITATION = re.compile(f"{CITATION_START}([^{CITATION_START}{CITATION_END}]*){CITATION_END}")
# GROBID splits a citation group into several tags, with the opening and closing bracket in different tags.
_ADJACENT_TAG_BOUNDARY = re.compile(rf"{CITATION_END}([ ,;–-]{{0,3}}){CITATION_START}")
_BRACKET_INSIDE_TAG = re.compile(rf"{CITATION_START}([(\[])|([)\]]){CITATION_END}")
_BRACKETED_TEXT = re.compile(r"\(([^()]{1,600})\)|\[([^\[\]]{1,600})\]")
_REMOVED_RUN = re.compile(rf" ?{_REMOVED}(?:(?:[ ,;–-]{{0,3}}|,? and ){_REMOVED})*")
# The text before a citation that is used as a noun: a sentence boundary, a preposition or a similar word.
_CONTEXT_BEFORE_NOUN = re.compile(
    r"(?:^|(?<! al)(?<!etc)[.!?]|\b(?:in|by|of|from|to|see|with|and|or|as|on|than|like|unlike|following"
    r"|follow|follows|while|whereas|refs?\.?|e\.g\.,?|cf\.|dans|par|de|selon|voir))$",
    re.IGNORECASE,
)
# The text after a citation that is the subject of a clause.
_CONTEXT_AFTER_SUBJECT = re.compile(
    r" (?:\w{3,}ed|(?:show|propose|use|present|introduce|find)s?|found|ha[sv]e?|also)\b"
)


def remove_citations(text: str) -> str:
    """Return `text` without its tagged citations and its untagged author-year citations.

    `Kim (2014) shows it [3].` becomes `Kim shows it.`, and `As in [3],` becomes `As in [CITATION],`.
    """
    text = _ADJACENT_TAG_BOUNDARY.sub(r"\1", text)
    text = _TAGGED_CITATION.sub(_replace_tagged_citation, text)
    text = _BRACKETED_TEXT.sub(_replace_bracketed_text, text)
    return _REMOVED_RUN.sub(_replace_removed_run, _strip_delimiters(text)).strip()


def _strip_delimiters(text: str) -> str:
    return text.replace(CITATION_START, "").replace(CITATION_END, "")


def _replace_tagged_citation(match: re.Match[str]) -> str:
    """Remove what only the tag identifies as a citation: numbers, labels, and the years after a name.

    Any other citation keeps its delimiters, moved inside its brackets, for `_replace_bracketed_text`.
    """
    citation = match[1].strip()
    prefix = match.string[max(0, match.start() - 2) : match.start()]
    if re.fullmatch(r"\d{1,3}(?:[ ,–-]+\d{1,3})*", citation) and not prefix.strip().endswith(("[", "(")):
        return _REMOVED
    if re.fullmatch(r"\[[\d\[\] ,;–-]+\]", citation):
        return _REMOVED
    if re.fullmatch(r"\(\d\)", citation):
        return citation  # This is far more often a list marker than a citation.
    citation = re.sub(rf"(?<=\S) ?[(\[]{_YEARS}[)\]]", "", citation)
    if not re.search(r"\d", citation):
        return citation
    # GROBID can omit the start or the end of a group, which leaves an unbalanced bracket.
    left_context, right_context = (
        match.string[max(0, match.start() - 300) : match.start()],
        match.string[match.end() : match.end() + 300],
    )
    if citation[0] == "(" and ")" not in citation and not re.match(r"[^(]*\)", right_context):
        return _REMOVED
    if citation[-1] == ")" and "(" not in citation and not re.search(r"\([^)]*$", left_context):
        return _REMOVED
    return _BRACKET_INSIDE_TAG.sub(
        lambda bracket: f"{bracket[1]}{CITATION_START}" if bracket[1] else f"{CITATION_END}{bracket[2]}",
        f"{CITATION_START}{citation}{CITATION_END}",
    )


def _replace_bracketed_text(match: re.Match[str]) -> str:
    """Remove the semicolon-separated citations within brackets, and the brackets if nothing else remains."""
    content = match[1] or match[2]
    untagged_content = _strip_delimiters(content).strip()
    if re.fullmatch(_YEARS, untagged_content):
        left_context = match.string[max(0, match.start() - 60) : match.start()]
        author_match = re.search(rf"(?:\bal\.?,?|\b{_NAME}){CITATION_END}? ?$", left_context)
        return _REMOVED if author_match or untagged_content != content.strip() else match[0]
    if content.startswith(CITATION_START) and (content.endswith(CITATION_END) or match[2]):
        return _REMOVED
    items = content.split(";")
    remaining_items = [item for item in items if not _is_citation(item)]
    if len(remaining_items) == len(items):
        return f"{match[0][0]}{_BRACKETED_TEXT.sub(_replace_bracketed_text, content)}{match[0][-1]}"
    return f"{match[0][0]}{';'.join(remaining_items).strip()}{match[0][-1]}" if remaining_items else _REMOVED


def _is_citation(item: str) -> bool:
    is_tagged = CITATION_START in item or CITATION_END in item
    text = _strip_delimiters(item).strip()
    introduction = _INTRODUCTORY_PHRASE.match(text)
    text = re.sub(
        r",? (?:inter alia|among others|i\.a\.)$", "", text[introduction.end() if introduction else 0 :]
    )
    if is_tagged and re.fullmatch(rf"\[?[\d ,–-]+\]?|{_AUTHORS},? {_YEARS}", text):
        return True
    return all(_AUTHOR_YEAR.fullmatch(citation) for citation in re.split(r"(?<=\d), (?=[A-Z])", text))


def _replace_removed_run(match: re.Match[str]) -> str:
    """Replace consecutive removed citations with the placeholder if the sentence needs a noun there."""
    left_context = match.string[max(0, match.start() - 12) : match.start()]
    right_context = match.string[match.end() : match.end() + 30]
    if left_context.endswith((".", "!", "?")) and not re.match(r",| [a-z]", right_context):
        needs_placeholder = bool(re.search(r"\b(?:e\.g|cf|refs?)\.$", left_context, re.IGNORECASE))
    elif (
        left_context.endswith((",", ";", ":"))
        and _CONTEXT_AFTER_SUBJECT.match(right_context)
        and match[0].startswith(" ")
    ):
        needs_placeholder = True
    else:
        needs_placeholder = bool(_CONTEXT_BEFORE_NOUN.search(left_context))
    if needs_placeholder:
        return f" {CITATION_PLACEHOLDER}"
    return " " if right_context[:1].isalnum() else ""
