"""A fake generic news site with undated URLs, and builders for its pages and listings."""

import json
from html import escape
from urllib.parse import urlsplit

from tests.fakes.service import HTML, FakeService

SENTENCE_TEMPLATES = (
    "Le conseil de {0} a voté mardi la rénovation du pont de {1}, fermé depuis {2} mois.",
    "Les habitants de {1} devront passer par {0} pendant {2} semaines, selon la mairie de {0}.",
    "Le chantier de {0} coûtera {2} millions, que la ville de {1} paiera pour {2} ans.",
)


def make_paragraphs(number):
    return [
        " ".join(
            template.format(f"Val{number}x{index}", f"Mont{number}x{index}", 10 * number + index)
            for template in SENTENCE_TEMPLATES
        )
        for index in range(4)
    ]


def make_story(number, *, body=None, head="", before="", **linked_data):
    """Return the HTML of article `number`.

    `body` replaces its paragraphs, `head` is inserted into <head>, `before` precedes <article>, and
    `linked_data` overrides JSON-LD properties.
    """
    default_linked_data = {
        "@type": "NewsArticle",
        "keywords": ["ponts", f"sujet {number}"],
        "datePublished": "2024-03-05",
    }
    text = "".join(f"<p>{line}</p>" for line in make_paragraphs(number)) if body is None else body
    return (
        f'<html lang="fr-FR"><head><meta charset="utf-8">{head}'
        f"<title>Le pont numéro {number} | Le Courrier</title>"
        f'<script type="application/ld+json">{json.dumps(default_linked_data | linked_data)}</script>'
        f"</head><body>{before}"
        f'<article><h1>Le pont numéro {number}</h1><div class="texte">{text}</div></article></body></html>'
    ).encode()


def make_urlset(*urls, lastmod=""):
    entries = "".join(f"<url><loc>{escape(url)}</loc><lastmod>{lastmod}</lastmod></url>" for url in urls)
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'.encode()


def make_sitemap_index(*urls):
    entries = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex>{entries}</sitemapindex>".encode()


def make_feed(*urls):
    items = "".join(f"<item><link>{escape(url)}</link></item>" for url in urls)
    return f"<rss><channel>{items}</channel></rss>".encode()


class AnySite(FakeService):
    """Serves `pages`, which maps a path with its query to a body."""

    def __init__(self):
        super().__init__("www.courrier.example")
        self.front_url = f"https://{self.host}/"
        self.pages = {"/": b"<html><title>Le Courrier</title></html>"}

    def publish(self, *numbers, root=None):
        """Add the articles `numbers` without listing them, and return their URLs under `root`."""
        self.pages |= {f"/ville/pont-{number}": make_story(number) for number in numbers}
        return [f"{root or self.front_url}ville/pont-{number}" for number in numbers]

    def respond(self, url):
        parts = urlsplit(url)
        body = self.pages.get(f"{parts.path}?{parts.query}".removesuffix("?"))
        return (404, HTML, b"<html><title>Introuvable</title></html>") if body is None else (200, HTML, body)
