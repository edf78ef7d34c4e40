"""Normalisation of country names and cited author names to canonical forms that can be counted."""

import html
import re
import unicodedata
from functools import cache

from babel import Locale

# Names that CLDR lacks or assigns to another country, by ISO 3166 code and separated by "|".
_COUNTRY_ALIASES = {
    "US": "USA|US|United States of America|Alabama|Alaska|Arizona|Arkansas|California|Calif|Colorado|"
    "Connecticut|Delaware|Florida|Hawaii|Idaho|Illinois|Indiana|Iowa|Kansas|Kentucky|Louisiana|Maine|"
    "Maryland|Massachusetts|Mass|Michigan|Minnesota|Mississippi|Missouri|Montana|Nebraska|Nevada|"
    "New Hampshire|New Jersey|New Mexico|New York|North Carolina|North Dakota|Ohio|Oklahoma|Oregon|"
    "Pennsylvania|Rhode Island|South Carolina|South Dakota|Tennessee|Texas|Utah|Vermont|Virginia|"
    "Washington|Wisconsin|Wyoming|Georgia|New England",
    "GB": "UK|England|Scotland|Wales|Northern Ireland|Great Britain|Grande-Bretagne",
    "AT": "Österreich",
    "AU": "New South Wales",
    "BR": "Brasil",
    "CH": "Schweiz",
    "CD": "Democratic Republic of the Congo",
    "CN": "PRC",
    "CZ": "Czech Republic|République tchèque",
    "DE": "FRG|GDR|BRD|DDR|RFA|Deutschland",
    "ES": "España",
    "GE": "Tbilisi|Republic of Georgia",
    "HK": "Hong Kong",
    "IT": "Italia",
    "KR": "Korea",
    "MO": "Macau|Macao",
    "NL": "Nederland",
    "RU": "Russian Federation",
    "TR": "Turkey",
    "TW": "Republic of China",
    "VN": "Viet Nam",
}
_FORMER_COUNTRIES = ("USSR", "Czechoslovakia", "Yugoslavia")
_NON_COUNTRY_CODES = ("EU", "EZ", "UN", "QO", "ZZ", "XA", "XB")
_MAX_COUNTRY_NAME_WORDS = 5
_US_STATE_AND_ZIP_PATTERN = re.compile(
    r", (?:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|"
    r"O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]),? \d{5}\b"
)
_INITIALS_PATTERN = re.compile(r"(?:[^\W\d_][.\-‐]*){1,3}")


def detect_country(affiliation: str) -> str:
    """Return the English name of the last country that ends a segment of `affiliation`, or "" if none does.

    Punctuation and digits separate the segments.
    """
    countries = _build_country_table()
    text = re.sub(r"\S*@\S*|\bE.?mail\b|\b(?:Tel|Fax)\b", ",", affiliation[:2000], flags=re.I)
    # Join dotted abbreviations: "F.R.G." becomes "FRG".
    text = re.sub(r"\b(?:[A-Z]\. ?){2,}", lambda match: re.sub(r"\W", "", match[0]) + " ", text)
    candidates = []
    for segment in reversed(re.split(r"[,;:.()\[\]\d]", _US_STATE_AND_ZIP_PATTERN.sub(", USA,", text))):
        words = _tokenize_name(re.sub(r"\bus\b", "", segment))
        # Use the longest matching suffix: "Wales" and "Mexico" also end the names of other regions.
        suffixes = (words[-length:] for length in range(_MAX_COUNTRY_NAME_WORDS, 0, -1))
        candidates += [countries[suffix] for suffix in suffixes if suffix in countries][:1]
    # "Georgia" alone maps to the US state, so an unambiguous mention of the country takes precedence.
    return countries["tbilisi",] if countries["tbilisi",] in candidates else next(iter(candidates), "")


def _tokenize_name(text: str) -> tuple[str, ...]:
    """Return the lowercase words of `text`, without diacritics and without "and"."""
    unaccented = "".join(
        char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)
    )
    return tuple(word for word in re.findall(r"\w+", unaccented.lower()) if word != "and")


@cache
def _build_country_table() -> dict[tuple[str, ...], str]:
    """Return a map from tokenised French names, English names and aliases to English country names."""
    english_names = Locale("en").territories
    countries = {
        name: english_names[code]
        for language in ("fr", "en")
        for code, name in Locale(language).territories.items()
        if code.isalpha() and code not in _NON_COUNTRY_CODES
    }
    countries |= {
        name: english_names[code] for code, aliases in _COUNTRY_ALIASES.items() for name in aliases.split("|")
    }
    countries |= {name: name for name in _FORMER_COUNTRIES} | {
        "People's Republic of China": english_names["CN"]
    }
    return {_tokenize_name(name): country for name, country in countries.items()}


def normalize_author_name(name: str) -> str:
    """Return `name` as surname and first initial, or "" if it is not a personal name.

    "Philipp Koehn", "P. Koehn", "Koehn P" and "KOEHN, Philipp" all become "Koehn, P.".
    """
    name = re.sub(r"\bet al\b\.?|\b[JS]r\b\.?", "", html.unescape(name)).strip(" ,")
    # Reorder the words so that the forenames come first and the surname last.
    surname, comma, forenames = name.partition(", ")
    if comma:
        words = [*forenames.split(), *surname.split()[-1:]]
    else:
        words = re.sub(r"\.(?=\w\w)", ". ", name).split()
        is_initials = [word.isupper() and bool(_INITIALS_PATTERN.fullmatch(word)) for word in words]
        if is_initials[-1:] == [True] and not is_initials[0]:
            initials_start = is_initials.index(True)
            words = [*words[initials_start:], words[initials_start - 1]]
    words = [stripped for word in words if (stripped := re.sub(r"^[\W\d_]+|[\W\d_]+$", "", word))]
    if not words or len(words[-1]) < 2 or words[-1].lower() in ("and", "anon", "anonymous"):
        return ""
    surname = (words[-1].title() if words[-1].isupper() else words[-1]).replace("‐", "-")
    return f"{surname}, {words[0][0].upper()}." if len(words) > 1 else surname
