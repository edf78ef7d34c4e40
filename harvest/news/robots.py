"""The robots.txt rules that apply to the crawler, under both its own product token and Scrapy's."""

from protego import Protego

from harvest.core.responses import Response
from harvest.news.extract.blocking import detect_block_page
from harvest.news.extract.page import Page

PRODUCT_TOKEN = "harvest-curate"
# RFC 9309, section 2.4: a cached copy is valid for 24 hours.
MAX_AGE_SECONDS = 24 * 3600.0


def validate_response(response: Response, body: bytes) -> Response:
    """Mark HTTP 401, HTTP 403 and challenge pages as access denials.

    A site without robots.txt has no rules, but a site that denies access to it has not allowed any crawling.
    """
    if response.status in (401, 403):
        return response.with_failure("forbidden", f"HTTP {response.status}", "refused")
    if detect_block_page(Page(body, response.content_type)) == "challenge":
        return response.with_failure("challenge", category="refused")
    return response


class RobotsRules:
    """The parsed robots.txt `text` of `host`.

    An agent counts as banned from the site if it may not fetch "/". With `has_permission`, the rules of
    banned agents are ignored, and those for "*" apply instead. If "*" is banned too, every URL is allowed.

    Attributes:
        crawl_delay_seconds: The longest Crawl-delay that applies, or 0.
        banned_agents: The crawler's user agents that may not fetch the front page.
    """

    def __init__(self, text: str, host: str, has_permission: bool) -> None:
        self._parser = Protego.parse(text)
        agents = [PRODUCT_TOKEN, "Scrapy"]
        self.crawl_delay_seconds = max(
            float(self._parser.crawl_delay(agent) or 0) for agent in (*agents, "*")
        )
        banned_agents = [
            agent for agent in (*agents, "*") if not self._parser.can_fetch(f"https://{host}/", agent)
        ]
        if has_permission and banned_agents:
            agents, banned_agents = [agent for agent in (*agents, "*") if agent not in banned_agents], []
        self._agents = agents
        self.banned_agents = [agent for agent in banned_agents if agent in agents]

    def can_fetch(self, url: str) -> bool:
        return all(self._parser.can_fetch(url, agent) for agent in self._agents)
