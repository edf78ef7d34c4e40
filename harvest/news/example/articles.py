"""The deterministic generator of the example newspaper, with a planted test case for each recipe step.

`PLANTED_CASES` maps each case name to its URL paths. The first four cases consist of pairs, original first.
Their names are part of the random seeds, so renaming one changes the generated pages.

    exact_duplicate    the same title and body at another URL
    near_duplicate     a paragraph added, under another title: Jaccard >= 0.8
    same_title         a rewrite with the same title and date: Jaccard 0.5 to 0.8
    overlapping        a follow-up with another title: Jaccard 0.5 to 0.8; both are kept, in one split
    recurring_column   one slug and one set of keywords
    recurring_varied   one slug, but different keywords: these are kept
    too_short, too_long, no_keywords
    two_pages          continued at the same path with ?pagewanted=2
    not_article, paywalled
    dead_link          in the sitemap, but not in `generate_site()`
"""

import datetime
import re
from collections import defaultdict
from dataclasses import replace

from harvest.news.example import layouts
from harvest.news.example.layouts import NOTICE, ORIGIN, Story
from harvest.news.example.text import SECTION_VOCABULARIES, TextGenerator

_REGULAR_STORY_COUNT = 250
_HTML, _XML, _TEXT = "text/html; charset=utf-8", "application/xml", "text/plain; charset=utf-8"
_START_DATE = datetime.date(2016, 1, 1)
_LAYOUTS = (layouts.render_2010_layout, layouts.render_2014_layout, layouts.render_2018_layout)


def _to_slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


def _generate_story(seed: str, word_count: int | None = None, section: str | None = None) -> Story:
    section = section or TextGenerator(f"section of {seed}", "arts").choose(list(SECTION_VOCABULARIES))
    generator = TextGenerator(seed, section)
    title = generator.generate_title()
    # The last days of the year are reserved for copies and follow-ups.
    date = _START_DATE + datetime.timedelta(days=generator.draw_integer(0, 360))
    # The product of two draws gives many short articles and a few long ones, as in a real newspaper.
    word_count = word_count or 130 + generator.draw_integer(2, 26) * generator.draw_integer(2, 26)
    return Story(
        section,
        date,
        _to_slug(title),
        title,
        generator.generate_summary(),
        generator.generate_keywords(),
        generator.generate_paragraphs(word_count),
    )


def _republish(story: Story, title: str) -> Story:
    """Return a copy of `story` dated two days later, with `title` and its slug."""
    return replace(story, date=story.date + datetime.timedelta(days=2), title=title, slug=_to_slug(title))


def _rewrite_ending(story: Story, kept_fraction: float) -> Story:
    """Return `story` with the paragraphs after the first `kept_fraction` replaced by at least one new one."""
    kept_paragraphs = story.paragraphs[: round(len(story.paragraphs) * kept_fraction)]
    new_paragraphs = TextGenerator(f"rewrite of {story.path}", story.section).generate_paragraphs(2000)[1:]
    return replace(
        story,
        paragraphs=kept_paragraphs + new_paragraphs[: max(1, len(story.paragraphs) - len(kept_paragraphs))],
    )


def _generate_pairs() -> dict[str, list[Story]]:
    copy_functions = {
        "exact_duplicate": lambda story: replace(
            _republish(story, story.title), slug=f"{story.slug}-reprint"
        ),
        "near_duplicate": lambda story: _republish(_rewrite_ending(story, 1), f"Update: {story.title}"),
        "same_title": lambda story: replace(_rewrite_ending(story, 0.78), slug=f"{story.slug}-late-edition"),
        "overlapping": lambda story: _republish(
            _rewrite_ending(story, 0.78), f"A second look: {story.title}"
        ),
    }
    originals = {
        case: [_generate_story(f"{case} {number}", 550) for number in range(4)] for case in copy_functions
    }
    return {
        case: [member for story in originals[case] for member in (story, copy_functions[case](story))]
        for case in copy_functions
    }


def _generate_planted_stories() -> dict[str, list[Story]]:
    column_stories = [
        replace(
            _generate_story(f"column {week}", section="business"),
            date=_START_DATE + datetime.timedelta(weeks=6 * week),
            slug="market-diary",
            title=f"Market diary, week {6 * week + 1}",
            keywords=["Market Stalls", "Commerce"],
        )
        for week in range(8)
    ]
    return {
        **_generate_pairs(),
        "recurring_column": column_stories,
        "recurring_varied": [
            replace(_generate_story(f"notes {number}", section="science"), slug="field-notes")
            for number in range(5)
        ],
        "too_short": [_generate_story(f"short {number}", 25) for number in range(4)],
        "too_long": [_generate_story(f"long {number}", 6000) for number in range(2)],
        "no_keywords": [replace(_generate_story(f"untagged {number}"), keywords=[]) for number in range(4)],
        "two_pages": [_generate_story("two pages", 600)],
        "not_article": [replace(_generate_story("slide show"), slug="the-year-in-pictures")],
        "paywalled": [_generate_story("preview", 120)],
        "dead_link": [_generate_story("dead link")],
    }


_PLANTED_STORIES = _generate_planted_stories()
PLANTED_CASES: dict[str, list[str]] = {
    case: [story.path for story in stories] for case, stories in _PLANTED_STORIES.items()
}


def _render_articles() -> dict[str, str]:
    stories = [_generate_story(f"ordinary {number}") for number in range(_REGULAR_STORY_COUNT)]
    stories += [story for case_stories in _PLANTED_STORIES.values() for story in case_stories]
    html_by_path = {story.path: _LAYOUTS[index % len(_LAYOUTS)](story) for index, story in enumerate(stories)}

    for story in _PLANTED_STORIES["two_pages"]:
        half, second_page_path = len(story.paragraphs) // 2, f"{story.path}?pagewanted=2"
        links = f'<div id="pageLinks"><a class="next" href="{second_page_path}">Next Page</a></div>'
        html_by_path[story.path] = layouts.render_2010_layout(
            replace(story, paragraphs=story.paragraphs[:half]), links
        )
        html_by_path[second_page_path] = layouts.render_2010_layout(
            replace(story, paragraphs=story.paragraphs[half:])
        )
    for path in PLANTED_CASES["not_article"]:
        slides = f"<figure><figcaption>{layouts.CAPTION}</figcaption></figure>"
        html_by_path[path] = layouts.render_page(
            "The year in pictures", {"PT": "Multimedia", "PST": "Slide Show"}, slides
        )
    for story in _PLANTED_STORIES["paywalled"]:
        html_by_path[story.path] = layouts.render_preview(story)
    return html_by_path


def generate_site() -> dict[str, tuple[str, bytes]]:
    """Return (content type, body) for each URL path of the site, including its query if any."""
    articles = _render_articles()
    paths_by_sitemap = defaultdict(list)
    for path in sorted(articles):
        if "?" not in path:
            paths_by_sitemap[f"/sitemaps/sitemap-{path[1:5]}-{path[6:8]}.xml"].append(path)
    site = {
        "/": (
            _HTML,
            layouts.render_page("Front page", {"PT": "Homepage"}, '<a href="/sitemap.xml">Sitemap</a>'),
        ),
        "/robots.txt": (
            _TEXT,
            f"# {NOTICE}\nUser-agent: *\nDisallow: /drafts/\nSitemap: {ORIGIN}/sitemap.xml\n",
        ),
        "/sitemap.xml": (_XML, layouts.render_sitemap("sitemapindex", "sitemap", list(paths_by_sitemap))),
        **{
            sitemap_path: (_XML, layouts.render_sitemap("urlset", "url", paths))
            for sitemap_path, paths in paths_by_sitemap.items()
        },
        **{path: (_HTML, html) for path, html in articles.items() if path not in PLANTED_CASES["dead_link"]},
    }
    return {path: (content_type, text.encode()) for path, (content_type, text) in site.items()}
