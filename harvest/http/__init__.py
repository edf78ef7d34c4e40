"""HTTP for all sources: the API session, rate limits, retries and mirrors."""

lazy from harvest.http.session import Host, Quota, RequestError, Session

__all__ = ["Host", "Quota", "RequestError", "Session"]
