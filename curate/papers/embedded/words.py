"""Extraction of words, with their positions and fonts, and of horizontal rules. Only this module uses PDFium.

Throughout this package, coordinates and font sizes are in points, and y increases downwards. One em is the
font size.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from ctypes import CFUNCTYPE, byref, c_double, c_float, c_int, c_ushort, c_void_p, cast, create_string_buffer
from math import hypot, isfinite
from os import SEEK_END
from pathlib import Path
from typing import Any

import msgspec
import pypdfium2
import pypdfium2.raw as pdfium

from curate.papers.errors import MAX_PAGES, ConversionError

# PDFium reports a line-end hyphen as U+0002 or U+FFFE, without a line break after it.
_WORD = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?")
_BOLD_FONT = re.compile(
    r"bold|black|heavy|demi|medi(?!um)|cmbx|cmb\d|sfbx|[-.]bd?i?$|Lin\w+[TO]BI?$", re.IGNORECASE
)
_ITALIC_FONT = re.compile(r"ital|obli|cmti|cmsl|sfti|bxti|[-.]b?it?$|Lin\w+[TO]B?I$", re.IGNORECASE)
_MATH_FONT = re.compile(
    r"cmmi|cmb?sy|cmex|ms[ab]m|math|symbol|[tp]x(?:mi|sy|ex)|mt(?:mi|sy|ex)|rsfs|eu[fs]m", re.I
)
_MONOSPACED_FONT = re.compile(r"mono|nimbusmon|courier|consol|cmtt|sftt|txtt", re.IGNORECASE)
# Limits the search for rules. Further objects on a page are usually the data points of a plot.
_MAX_PAGE_OBJECTS = 5000


class Style(msgspec.Struct, frozen=True, gc=False):
    font_name: str
    font_size: float
    is_bold: bool
    is_italic: bool
    is_math: bool
    is_monospaced: bool
    # The (cosine, sine) of the text's rotation if that is about a multiple of 90 degrees, else (0, 0).
    direction: tuple[int, int]


class Word(msgspec.Struct, gc=False):
    """Consecutive characters in one style, without white space."""

    text: str
    left: float
    right: float
    baseline: float
    style: Style
    # True if no space separates it from the previous word, as with a subscript or a footnote marker.
    is_attached: bool


class HorizontalRule(msgspec.Struct, gc=False):
    left: float
    right: float
    y: float


class Page(msgspec.Struct):
    words: list[Word]
    rules: list[HorizontalRule]


def _bind_unchecked(function: Any, result_type: Any) -> Callable[..., Any]:
    """Rebind the C `function` without ctypes' argument checks, which cost more than these calls.

    Pointer arguments must be passed as ctypes pointers, not as integers.
    """
    return CFUNCTYPE(result_type)(cast(function, c_void_p).value or 0)


_get_text_object = _bind_unchecked(pdfium.FPDFText_GetTextObject, c_void_p)
_get_character_origin = _bind_unchecked(pdfium.FPDFText_GetCharOrigin, c_int)
_get_character_box = _bind_unchecked(pdfium.FPDFText_GetLooseCharBox, c_int)
_get_text_matrix = _bind_unchecked(pdfium.FPDFText_GetMatrix, c_int)
_get_font_size = _bind_unchecked(pdfium.FPDFText_GetFontSize, c_double)
_get_font_info = _bind_unchecked(pdfium.FPDFText_GetFontInfo, c_int)
_get_page_object = _bind_unchecked(pdfium.FPDFPage_GetObject, c_void_p)
_get_object_type = _bind_unchecked(pdfium.FPDFPageObj_GetType, c_int)
_get_object_bounds = _bind_unchecked(pdfium.FPDFPageObj_GetBounds, c_int)


def open_pdf(path: Path) -> Any:
    """Return the `PdfDocument` at `path`. Raise `ConversionError` if it is encrypted, corrupt or too long."""
    try:
        # pypdfium2 encodes a path as UTF-8, which can differ from the file system encoding.
        document = pypdfium2.PdfDocument(path if str(path).isascii() else path.read_bytes())
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise ConversionError("encrypted", "it needs a password; save a copy without one") from error
        raise ConversionError("damaged", "it is not a PDF, or is damaged; download it again") from error
    if (page_count := len(document)) > MAX_PAGES:
        document.close()
        raise ConversionError("too_many_pages", f"{page_count:,} pages, where the limit is {MAX_PAGES:,}")
    return document


def read_pages(path: Path) -> Iterator[Page]:
    """Yield the pages of the PDF at `path`, with the words in drawing order.

    Only the words in a page's dominant text direction are kept. A page with rotated text has no rules.
    """
    with closing(open_pdf(path)) as document:
        if not pdfium.FPDF_DocumentHasValidCrossReferenceTable(document) and not _has_eof_marker(path):
            raise ConversionError("damaged", "the file is cut short; download it again")
        style_cache = _StyleCache()
        for page_index in range(len(document)):
            try:
                with closing(document[page_index]) as page, closing(page.get_textpage()) as text_page:
                    words, rules = _read_words(text_page.raw, style_cache), _read_rules(page.raw)
            except pypdfium2.PdfiumError as error:
                raise ConversionError("damaged", f"page {page_index + 1} cannot be read") from error
            direction_counts = Counter(
                word.style.direction for word in words if word.style.direction != (0, 0)
            )
            main_direction = max(direction_counts, key=direction_counts.__getitem__, default=None)
            # A text matrix that overflows gives non-finite coordinates.
            words = [
                word
                for word in words
                if word.style.direction == main_direction and isfinite(word.left + word.right + word.baseline)
            ]
            yield Page(words, rules if main_direction == (1, 0) else [])


def _read_rules(raw_page: Any) -> list[HorizontalRule]:
    """Return the thin, wide path objects of the `FPDF_PAGE` handle `raw_page`."""
    page, bounds = cast(raw_page, c_void_p), [c_float() for _ in range(4)]
    bound_pointers = list(map(byref, bounds))
    rules = []
    for object_index in range(min(pdfium.FPDFPage_CountObjects(raw_page), _MAX_PAGE_OBJECTS)):
        page_object = c_void_p(_get_page_object(page, object_index))
        is_path = _get_object_type(page_object) == pdfium.FPDF_PAGEOBJ_PATH
        if is_path and _get_object_bounds(page_object, *bound_pointers):
            left, bottom, right, top = (bound.value for bound in bounds)
            if top - bottom < 3 and right - left > 50 and isfinite(left + right + top):
                rules.append(HorizontalRule(left, right, -top))
    return rules


def _has_eof_marker(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(-min(path.stat().st_size, 2048), SEEK_END)
        return b"%%EOF" in stream.read()


class _StyleCache:
    """Interns one `Style` per font, size and text matrix, so that styles can be compared by identity."""

    def __init__(self) -> None:
        self._styles: dict[tuple[bytes, float, float, float, float], Style] = {}
        self._name_buffer, self._matrix = create_string_buffer(256), pdfium.FS_MATRIX()
        self._matrix_pointer = byref(self._matrix)

    def get_style(self, text_page: c_void_p, character_index: int) -> Style:
        self._name_buffer.value = b""
        _get_font_info(text_page, character_index, self._name_buffer, 256, None)
        _get_text_matrix(text_page, character_index, self._matrix_pointer)
        matrix = self._matrix
        key = (
            self._name_buffer.value,
            _get_font_size(text_page, character_index),
            matrix.a,
            matrix.b,
            matrix.d,
        )
        if key not in self._styles:
            # The name of a font subset has a prefix such as "ABCDEF+".
            font_name = key[0].decode("latin-1").rpartition("+")[2]
            horizontal_scale = hypot(matrix.a, matrix.b) or 1
            cosine, sine = matrix.a / horizontal_scale, matrix.b / horizontal_scale
            is_axis_aligned = max(abs(cosine), abs(sine)) > 0.99
            # Some PDF producers set every font at size 1, and scale it with the matrix.
            vertical_scale = abs(matrix.d * cosine - matrix.c * sine)
            font_size = abs(key[1]) * vertical_scale
            self._styles[key] = Style(
                font_name,
                max(round(font_size, 1), 0.1) if isfinite(font_size) else 0.1,
                bool(_BOLD_FONT.search(font_name)),
                bool(_ITALIC_FONT.search(font_name)),
                bool(_MATH_FONT.search(font_name)),
                bool(_MONOSPACED_FONT.search(font_name)),
                (round(cosine), round(sine)) if is_axis_aligned else (0, 0),
            )
        return self._styles[key]


def _read_characters(raw_text_page: Any) -> str:
    """Return the text of `raw_text_page`, such that string indexes equal PDFium's character indexes."""
    character_count = pdfium.FPDFText_CountChars(raw_text_page)
    buffer = (c_ushort * (2 * max(character_count, 0) + 1))()
    code_unit_count = pdfium.FPDFText_GetText(raw_text_page, 0, character_count, buffer) - 1
    if code_unit_count == character_count:
        return "".join(map(chr, buffer[:character_count]))
    return "".join(
        chr(min(pdfium.FPDFText_GetUnicode(raw_text_page, index), 0x10FFFF))
        for index in range(character_count)
    )


def _read_words(raw_text_page: Any, style_cache: _StyleCache) -> list[Word]:
    """Return the words of the `FPDF_TEXTPAGE` handle `raw_text_page`.

    Text is split at white space and where the style or the baseline changes. The coordinates of rotated text
    are rotated so that it reads from left to right.
    """
    text, text_page = _read_characters(raw_text_page), cast(raw_text_page, c_void_p)
    x, y, box = c_double(), c_double(), pdfium.FS_RECTF()
    x_pointer, y_pointer, box_pointer = byref(x), byref(y), byref(box)
    words: list[Word] = []
    styles_by_object: dict[int | None, Style] = {}
    for match in _WORD.finditer(text):
        start, match_end = match.span()
        match_start = start
        last_object = _get_text_object(text_page, match_end - 1)
        # Each iteration reads the characters `start:end`, which belong to one text object.
        while start < match_end:
            text_object = _get_text_object(text_page, start) if match_end - start > 1 else last_object
            end = match_end
            if text_object != last_object:
                end = start + 1
                while end < match_end and _get_text_object(text_page, end) == text_object:
                    end += 1
            style = styles_by_object.get(text_object) or styles_by_object.setdefault(
                text_object, style_cache.get_style(text_page, start)
            )
            _get_character_origin(text_page, start, x_pointer, y_pointer)
            _get_character_box(text_page, end - 1, box_pointer)
            cosine, sine = style.direction
            if cosine == 1:
                left, right, baseline = x.value, box.right, -y.value
            else:
                left, baseline = x.value * cosine + y.value * sine, x.value * sine - y.value * cosine
                right = box.top if sine == 1 else -box.bottom if sine else -box.left
            fragment = text[start:end]
            if end == match_end and fragment[-1] in "\x02\ufffe":
                fragment = f"{fragment[:-1]}-"
            if start > match_start and words[-1].style is style and abs(words[-1].baseline - baseline) < 0.5:
                words[-1].text += fragment
                words[-1].right = right
            else:
                words.append(Word(fragment, left, right, baseline, style, start > match_start))
            start = end
    return words
