"""Generation of synthetic news text by filling the slots of sentence templates from word lists.

No template has more than three consecutive fixed words, so two articles share few word 5-grams.
"""

import random
import re
from collections.abc import Sequence
from typing import NamedTuple


class SectionVocabulary(NamedTuple):
    """The "|"-separated word lists of a section. `themes` are keywords that never occur in the text."""

    subjects: str
    groups: str
    themes: str


SECTION_VOCABULARIES = {
    "business": SectionVocabulary(
        "ferry fares|wool exports|bakery wages|cider sales|shop rents|bicycle repairs|market stalls|"
        "timber prices|hotel bookings|cheese auctions|farm loans|freight contracts",
        "traders|shopkeepers|bankers|brewers|exporters|accountants|hauliers|landlords",
        "Commerce|Economy;Economics|Labor|Small Enterprise|Consumer Behavior|Finance",
    ),
    "science": SectionVocabulary(
        "tide gauges|owl surveys|soil samples|weather balloons|seed banks|river sensors|fossil digs|"
        "comet sightings|bee colonies|peat cores|moth traps|glacier maps",
        "biologists|geologists|astronomers|technicians|botanists|chemists|students|surveyors",
        "Research|Environment;Ecology|Biodiversity|Climate|Measurement|Universities",
    ),
    "sports": SectionVocabulary(
        "rowing trials|chess matches|curling lessons|hill races|swimming galas|archery contests|"
        "junior leagues|season tickets|sailing regattas|training camps|cycling tours|fencing clubs",
        "coaches|referees|athletes|supporters|captains|umpires|stewards|trainers",
        "Athletics|Recreation;Leisure|Tournaments|Fitness|Amateurism|Sponsorship",
    ),
    "arts": SectionVocabulary(
        "puppet shows|choir rehearsals|mural projects|poetry readings|pottery classes|film screenings|"
        "brass bands|museum loans|street festivals|print workshops|dance recitals|book fairs",
        "curators|painters|actors|musicians|librarians|sculptors|critics|playwrights",
        "Culture|Theater;Theatre|Patronage|Heritage|Exhibitions|Literature",
    ),
    "region/politics": SectionVocabulary(
        "bridge tolls|school meals|parking permits|flood defenses|bus routes|housing grants|"
        "polling stations|water rates|street lamps|recycling rounds|harbor dues|allotment leases",
        "councillors|voters|inspectors|clerks|campaigners|planners|tenants|auditors",
        "Local Government|Elections;Ballots|Taxation|Infrastructure|Legislation|Public Policy",
    ),
}

TOWNS = [
    prefix + suffix
    for prefix in ("Quill", "Bramble", "Osprey", "Thimble", "Lantern", "Pebble", "Walnut", "Heron")
    for suffix in ("wick", "mouth", "stead", "holme", "combe")
]

_WORDS_BY_SLOT = {
    "said": "said|argued|reported|warned|noted|insisted|explained|conceded|predicted|suggested|agreed",
    "acted": "reviewed|defended|questioned|expanded|postponed|praised|studied|reorganized|debated|funded",
    "act": "review|defend|expand|postpone|study|reorganize|publicize|simplify|protect|rethink|inspect",
    "changed": "improved|slipped|recovered|stalled|flourished|suffered|settled|wavered|advanced|lagged",
    "how": "slowly|sharply|quietly|steadily|briefly|unevenly|noticeably|modestly|unexpectedly|gradually",
    "kind": "cautious|ambitious|modest|costly|popular|overdue|unusual|practical|hasty|detailed|fragile",
    "paper": "plan|report|proposal|petition|review|timetable|budget|survey|agreement|estimate|inquiry",
    "cause": "heavy rain|staff shortages|a mild winter|road works|new rules|rising costs|a late harvest|"
    "thick fog|generous gifts|a printing error|strong demand|a long drought",
    "room": "town hall|old mill|corn exchange|boathouse|reading room|railway hotel|school gym|customs house",
    "day": "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday",
    "month": "January|February|March|April|May|June|July|August|September|October|November|December",
    "span": "days|weeks|months|seasons|years",
    "few": "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve",
    "some": "some|several|many|most|younger|older|local|visiting|retired|skeptical",
    "mood": "hopeful|divided|uneasy|confident|curious|doubtful|patient|cheerful|wary",
    "yet": "Still|Meanwhile|Even so|By contrast|In private|For now|Elsewhere|Since then|As ever",
}
_OPENING_TEMPLATE = "{groups} in {home} {acted} {topic} on {day}, after {cause} upset their {kind} {paper}."
_SENTENCE_TEMPLATES = [
    "{some} {groups} {said} that {topic} had {changed} {how} since {month}.",
    "{yet}, {subject} in {place} {changed} {how}, which {some} {groups} blamed on {cause}.",
    "The {kind} {paper}, drafted in {month}, gives {home} {few} {span} to {act} its {topic}.",
    "About {number} {groups} met at the {room} on {day} and {acted} the {paper}.",
    "“We {acted} {subject} for {few} {span},” {some} {groups} from {place} {said} on {day}.",
    "Spending on {topic} reached {number} crowns in {month}, against {number} in {place}.",
    "Their {paper} {said} that {cause} could force {place} to {act} {subject} within {few} {span}.",
    "{yet}, {groups} remain {mood} about {topic}, and {few} have {acted} the {month} {paper}.",
    "Neighboring {place} {acted} its {subject} {few} {span} ago, with {kind} results.",
    "“Nobody expected {cause} in {month},” the {groups} {said}, calling the {paper} {kind}.",
    "Of {number} {groups} asked in {home}, {few} {said} they would {act} {subject} by {month}.",
    "Another {paper} is due on {day}, when {some} {groups} will {act} {topic} at the {room}.",
]
_TITLE_TEMPLATES = [
    "{home} {groups} {act} {topic}",
    "{kind} {paper} puts {home} {topic} in doubt",
    "{topic} {changed} in {home}, {groups} say",
    "{home} to {act} {topic} by {month}",
]
_SLOT = re.compile(r"\{(\w+)\}")


class TextGenerator:
    """Generates text about one topic in one town.

    It uses only `Random.random`, whose sequence is stable across Python versions. The output depends on
    `seed` and on the order of calls.
    """

    def __init__(self, seed: str, section: str) -> None:
        self._random = random.Random(seed).random
        vocabulary = SECTION_VOCABULARIES[section]
        self._themes = vocabulary.themes.split("|")
        word_lists = {**_WORDS_BY_SLOT, "subject": vocabulary.subjects, "groups": vocabulary.groups}
        self._words = {slot: words.split("|") for slot, words in word_lists.items()}
        self.topic = self.choose(self._words["subject"])
        self.town = self.choose(TOWNS)
        self._words |= {"topic": [self.topic], "home": [self.town], "place": TOWNS}

    def draw_integer(self, low: int, high: int) -> int:
        """Return a random integer from `low` to `high`, inclusive."""
        return low + int(self._random() * (high - low + 1))

    def choose[T](self, options: Sequence[T]) -> T:
        return options[self.draw_integer(0, len(options) - 1)]

    def _fill_template(self, template: str) -> str:
        def choose_word(slot: re.Match[str]) -> str:
            return (
                str(self.draw_integer(20, 990)) if slot[1] == "number" else self.choose(self._words[slot[1]])
            )

        text = _SLOT.sub(choose_word, template)
        return text[0].upper() + text[1:]

    def generate_title(self) -> str:
        """Return a title in sentence case."""
        return self._fill_template(self.choose(_TITLE_TEMPLATES))

    def generate_summary(self) -> str:
        """Return a one-sentence summary."""
        return self._fill_template(_SENTENCE_TEMPLATES[0])

    def generate_paragraphs(self, min_word_count: int) -> list[str]:
        """Return an opening sentence and further paragraphs, with at least `min_word_count` words."""
        paragraphs = [self._fill_template(_OPENING_TEMPLATE)]
        word_count, template_index = len(paragraphs[0].split()), 0
        while word_count < min_word_count:
            sentences = []
            for _ in range(self.draw_integer(2, 3)):
                template_index = (template_index + self.draw_integer(1, len(_SENTENCE_TEMPLATES) - 1)) % len(
                    _SENTENCE_TEMPLATES
                )
                sentences.append(self._fill_template(_SENTENCE_TEMPLATES[template_index]))
            paragraphs.append(" ".join(sentences))
            word_count += len(paragraphs[-1].split())
        return paragraphs

    def generate_keywords(self) -> list[str]:
        """Return present keywords (the topic and usually the town) and up to three absent ones (themes)."""
        present_keywords = [self.topic.title(), self.town][: self.choose((1, 2, 2))]
        return list(
            dict.fromkeys(
                present_keywords + [self.choose(self._themes) for _ in range(self.draw_integer(0, 3))]
            )
        )
