"""The error for a host that denies access to the crawler."""

from harvest.common.errors import ServiceUnavailableError
from harvest.core.responses import FetchFailure
from harvest.news import wayback


def make_access_denied_error(host: str, failure: FetchFailure) -> ServiceUnavailableError:
    """Return the error for an access denial by `host`, with a hint that depends on the host and `failure`."""
    if host == wayback.HOST:
        hint = "The archive may have excluded this site. Try again later, or use other routes and listings."
    else:
        hint = 'Use the "wayback" route with "cdx" discovery or a URL list, or pages that you have saved. '
        if failure.cause == "robots_refused":
            hint += (
                "If the publisher has given you written permission to crawl, state it with "
                '`permission = "..."` in the recipe, or with --permission.'
            )
        else:
            hint += "This tool does not bypass access controls; request access from the publisher."
    return ServiceUnavailableError(f"{host} denied access to the crawler: {failure}.", hint)
