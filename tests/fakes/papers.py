"""Generators of synthetic papers, as PDF and as TEI."""

import random

from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

ROMAN, BOLD, ITALIC = "Times-Roman", "Times-Bold", "Times-Italic"
# In points, with the origin at the bottom left of the page.
TOP, BOTTOM, LEFT, RIGHT, GUTTER, LEADING = 720, 110, 72, 540, 18, 12
_VOCABULARY = (
    "river stone garden window measure careful bright slowly under across harbour lantern of the a in"
)


def make_prose(seed, sentence_count=5):
    rng = random.Random(seed)
    sentences = (
        " ".join(rng.choices(_VOCABULARY.split(), k=rng.randint(8, 15))) for _ in range(sentence_count)
    )
    return " ".join(f"The {sentence}." for sentence in sentences)


def make_tei(body, back="", abstract=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?><TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><fileDesc>'
        '<titleStmt><title type="main">Tides</title></titleStmt></fileDesc>'
        f"<profileDesc><abstract>{abstract}</abstract></profileDesc></teiHeader>"
        f"<text><body>{body}</body><back>{back}</back></text></TEI>"
    ).encode()


class Typesetter:
    """Lays out text in columns on US Letter pages, each with a running head and a page number.

    Args:
        columns: The number of columns.
        line_numbers: "ruler" for 50 evenly spaced numbers in each margin, "lines" for a number per text line.
        draw_by_rows: Whether text is drawn row by row across the columns, instead of in reading order.
        scale_by_matrix: Whether every font has size 1 and is scaled by the text matrix.
    """

    def __init__(self, columns=2, line_numbers=None, draw_by_rows=False, scale_by_matrix=False):
        self.column_count, self.line_numbers = columns, line_numbers
        self.draw_by_rows, self.scale_by_matrix = draw_by_rows, scale_by_matrix
        self.column_width = (RIGHT - LEFT - GUTTER * (columns - 1)) / columns
        # A page is a list of (x, y, text, font, size), and a rule is (page index, x, y).
        self.pages, self.rules = [[]], []
        self.column, self.y, self.column_top, self.line_count = 0, TOP, TOP, 0

    @property
    def x(self):
        return LEFT + self.column * (self.column_width + GUTTER)

    def add_text(self, x, y, text, font=ROMAN, size=10):
        self.pages[-1].append((x, y, text, font, size))

    def add_title(self, text):
        for line, font, size in ((text, BOLD, 16), ("Anonymous Submission", ROMAN, 12)):
            self.add_text((LEFT + RIGHT - stringWidth(line, font, size)) / 2, self.y, line, font, size)
            self.y = self.column_top = self.y - 30

    def start_next_column(self):
        self.column = (self.column + 1) % self.column_count
        if not self.column:
            self.pages.append([])
            self.column_top = TOP
        self.y = self.column_top

    def add_line(self, text, indent=0, font=ROMAN, size=10):
        if self.y < BOTTOM:
            self.start_next_column()
        if self.line_numbers == "lines":
            self.line_count += 1
            x = RIGHT + 8 if self.column else LEFT - 8 - stringWidth(str(self.line_count), ROMAN, 6)
            self.add_text(x, self.y, str(self.line_count), size=6)
        self.add_text(self.x + indent, self.y, text, font, size)
        self.y -= LEADING * size / 10

    def add_heading(self, text):
        self.y -= 10
        self.add_line(text, font=BOLD, size=12)
        self.y -= 4

    def add_paragraph(self, text, indent=12, size=10, hanging_indent=0):
        """Add `text`, wrapped. `indent` applies to the first line, and `hanging_indent` to the others."""
        line = ""
        for word in text.split():
            if stringWidth(f"{line} {word}", ROMAN, size) > self.column_width - indent:
                self.add_line(line, indent, size=size)
                line, indent = "", hanging_indent
            line = f"{line} {word}".strip()
        self.add_line(line, indent, size=size)

    def add_formula(self, text):
        self.y -= 8
        self.add_text(self.x + self.column_width - 12, self.y, "(1)")
        self.add_line(text, (self.column_width - stringWidth(text, ITALIC, 10)) / 2, ITALIC)
        self.y -= 8

    def add_table(self, caption, rows):
        self.y -= 14
        top = self.y + 10
        for row in rows:
            for cell_index, cell in enumerate(row[1:], 1):
                self.add_text(self.x + 6 + cell_index * 70, self.y, cell)
            self.add_line(row[0], 6)
        self.rules += [(len(self.pages) - 1, self.x, y) for y in (top, self.y + 8)]
        self.y -= 10
        self.add_paragraph(caption, indent=0)
        self.y -= 14

    def save(self, path, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        canvas = Canvas(str(path), pagesize=(612, 792), invariant=True, **options)
        for page_index, page in enumerate(self.pages):
            items = [(LEFT, 755, "Confidential review copy of a paper, do not distribute it.", ROMAN, 10)]
            if self.line_numbers == "ruler":
                items += [
                    (x, TOP - row * 12.3, f"{100 * page_index + 50 * side + row:03}", BOLD, 8)
                    for side, x in enumerate((30, 570))
                    for row in range(50)
                ]
            items += sorted(page, key=lambda item: (-item[1], item[0])) if self.draw_by_rows else page
            for x, y, text, font, size in [*items, (303, 50, str(page_index + 1), ROMAN, 10)]:
                scale = size if self.scale_by_matrix else 1
                text_object = canvas.beginText()
                text_object.setFont(font, size / scale)
                text_object.setTextTransform(scale, 0, 0, scale, x, y)
                text_object.textOut(text)
                canvas.drawText(text_object)
            for _, x, y in (rule for rule in self.rules if rule[0] == page_index):
                canvas.line(x, y, x + self.column_width, y)
            canvas.showPage()
        canvas.save()
        return path


def start_paper(**layout):
    """Return a `Typesetter(**layout)` with a title, an abstract and the heading of the introduction."""
    paper = Typesetter(**layout)
    paper.add_title("On the Counting of Tides")
    paper.add_heading("Abstract")
    paper.add_paragraph(make_prose("abstract"), indent=0)
    paper.add_heading("1 Introduction")
    return paper


def write_short_pdf(path, seed=0, **options):
    paper = start_paper(columns=1)
    paper.add_paragraph(make_prose(seed))
    return paper.save(path, **options)


def write_endless_pdf(path):
    """Write a PDF of nested form XObjects, each drawing the next ten times, which expands to 10**18 words."""
    canvas = Canvas(str(path))
    for depth in range(19):
        canvas.beginForm(f"form{depth}")
        canvas.drawString(72, 72, "tide")
        for _ in range(10 if depth else 0):
            canvas.doForm(f"form{depth - 1}")
        canvas.endForm()
    canvas.doForm("form18")
    canvas.save()
    return path


def write_blank_pdf(path, page_count=1):
    """Write a PDF that has graphics but no text, like a scan."""
    canvas = Canvas(str(path))
    for _ in range(page_count):
        canvas.rect(72, 72, 400, 600, fill=1)
        canvas.showPage()
    canvas.save()
    return path
