"""HTML rendering of example stories in the layouts of nytimes.com, including captions and advertisements."""

import datetime
from dataclasses import dataclass
from html import escape

ORIGIN = "https://gazette.example"
SITE_NAME = "The Example Gazette"
NOTICE = "This newspaper is invented. Nothing on this page is real."
CAPTION = "An invented picture that belongs in no article's text."


@dataclass(frozen=True)
class Story:
    """The content of an article. The variants of a keyword are separated by semicolons."""

    section: str
    date: datetime.date
    slug: str
    title: str
    summary: str
    keywords: list[str]
    paragraphs: list[str]

    @property
    def path(self) -> str:
        """The URL path of the article."""
        return f"/{self.date:%Y/%m/%d}/{self.section}/{self.slug}.html"

    @property
    def byline(self) -> str:
        return f"The {self.section.rpartition('/')[2].title()} Desk"


def render_page(title: str, meta_tags: dict[str, str], content: str) -> str:
    """Return a complete HTML page that contains `NOTICE`."""
    head = "".join(f'<meta name="{name}" content="{escape(value)}">\n' for name, value in meta_tags.items())
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f"<title>{escape(title)} - {SITE_NAME}</title>\n{head}</head>\n"
        f'<body>\n<header><a href="/">{SITE_NAME}</a> <strong>{NOTICE}</strong></header>\n'
        f"<h1>{escape(title)}</h1>\n{content}\n</body>\n</html>\n"
    )


def _render_article(story: Story, content: str) -> str:
    meta_tags = {
        "PT": "article",
        "hdl": story.title,
        "description": story.summary,
        "byl": f"By {story.byline}",
        "pdate": f"{story.date:%Y%m%d}",
        "news_keywords": ",".join(story.keywords),
    }
    return render_page(story.title, meta_tags, content)


def _render_paragraphs(paragraphs: list[str], attributes: str = "") -> str:
    return "".join(f"<p{attributes}>{escape(paragraph)}</p>\n" for paragraph in paragraphs)


def render_2010_layout(story: Story, page_links: str = "") -> str:
    """Render `story` as several div.articleBody elements with a picture between them."""
    return _render_article(
        story,
        f'<div class="articleBody">{_render_paragraphs(story.paragraphs[:1])}</div>\n'
        f'<div class="articleInline"><p class="caption">{CAPTION}</p></div>\n'
        f'<div class="articleBody">{_render_paragraphs(story.paragraphs[1:])}</div>\n{page_links}',
    )


def render_2014_layout(story: Story) -> str:
    """Render `story` as p.story-body-text elements among a picture and an advertisement."""
    paragraph_attributes = ' class="story-body-text story-content"'
    return _render_article(
        story,
        f'<div class="story-body"><figure><figcaption>{CAPTION}</figcaption></figure>\n'
        f"{_render_paragraphs(story.paragraphs[:2], paragraph_attributes)}"
        '<div class="ad"><p>Advertisement</p></div>\n'
        f"{_render_paragraphs(story.paragraphs[2:], paragraph_attributes)}</div>",
    )


def render_2018_layout(story: Story, closing_html: str = "") -> str:
    """Render `story` as a section with columns of three paragraphs."""
    columns = (
        '<div class="StoryBodyCompanionColumn">'
        f"<div>{_render_paragraphs(story.paragraphs[index : index + 3])}</div></div>\n"
        for index in range(0, len(story.paragraphs), 3)
    )
    picture = f"<figure><figcaption>{CAPTION}</figcaption></figure>\n"
    return _render_article(
        story, f'<section name="articleBody">{picture.join(columns)}{closing_html}</section>'
    )


def render_preview(story: Story) -> str:
    """Render `story` as a paywall preview, followed by a subscription notice."""
    return render_2018_layout(
        story, '<div data-testid="optimistic-truncator-message"><p>Subscribe.</p></div>'
    )


def render_sitemap(root_tag: str, entry_tag: str, paths: list[str]) -> str:
    """Render `paths` as a "urlset" of "url" entries, or as a "sitemapindex" of "sitemap" entries."""
    entries = "".join(f"<{entry_tag}><loc>{ORIGIN}{path}</loc></{entry_tag}>\n" for path in paths)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {NOTICE} -->\n'
        f'<{root_tag} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</{root_tag}>\n'
    )
