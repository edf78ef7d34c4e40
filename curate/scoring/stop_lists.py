"""Stop word lists, whose words delimit candidate phrases."""

import stop_words
lazy from babel.core import get_global

# Function words, and topic-independent verbs and adverbs. The English list of `stop_words` is unsuitable,
# because it includes nouns that occur in keyphrases, such as "computer" and "group".
_ENGLISH_STOP_WORDS = """
about above according across after afterwards again against ago all allow allowed allowing allows almost
alone along already also although always am among amongst an and another any anyone anything anywhere are
aren around as at away be became because become becomes becoming been before behind being below beside
besides between beyond both but by called came can cannot certain come comes coming could couldn describe
described describes despite did didn discuss discussed discusses do does doesn doing don done down due during
each eg eight either else enough especially et etc even ever every everyone everything except few find finds
five following for found four from further furthermore gave get gets getting give given gives go goes going
gone got had hadn has hasn have haven having he hence her here hers herself him himself his how however ie if
in include included includes including indeed inside instead into is isn it its itself just last later least
less let like likely ll made mainly make makes making many may me meanwhile might more moreover most mostly
much must my myself namely near nearly neither never nevertheless nine no nobody none nor not nothing now
obtain obtained of off often on once one only onto or other others otherwise our ours ourselves out outside
over own particularly per perhaps present presented presents propose proposed proposes provide provided
provides providing quite rather re really recently respectively said same say saying says see seem seemed
seems seen seven several shall she should shouldn show showed shown shows since six so some someone something
sometimes soon still such take taken takes taking ten than that the their theirs them themselves then there
thereby therefore these they this those though three through throughout thus to together told too took toward
towards two under unless unlike until up upon us use used uses using usually various ve very via was wasn we
well went were weren what whatever when whenever where whereas whereby whether which while who whoever whom
whose why will with within without won would wouldn yet you your yours yourself
"""
# The tokens that replace brackets and numbers in pre-tokenised corpora, such as -LRB- and <digit>.
_PLACEHOLDER_TOKENS = frozenset(("lrb", "rrb", "lsb", "rsb", "lcb", "rcb", "digit"))
STOP_LIST_LANGUAGES = sorted(stop_words.LANGUAGE_MAPPING)


def load_stop_list(language: str) -> frozenset[str] | None:
    """Return the stop words for the ISO 639 code `language`, or None if there is no list."""
    if len(language) == 3:  # Library catalogues use three-letter codes, such as "fre" or "fra".
        language = get_global("language_aliases").get(language, language).partition("_")[0]
    try:
        words = (
            _ENGLISH_STOP_WORDS.split()
            if language == "en"
            else stop_words.get_stop_words({"no": "nb"}.get(language, language))
        )
    except stop_words.StopWordError:
        return None
    return _PLACEHOLDER_TOKENS.union(words)
