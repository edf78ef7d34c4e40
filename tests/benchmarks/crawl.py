"""Crawl throughput on loopback: the `harvest` command compared with a Scrapy spider that stores nothing."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harvest.news.example.server import QuietHandler, serve_on_loopback
from tests.fakes import make_article, make_nytimes_url
from tests.fakes.runs import HARVEST_COMMAND

BASELINE_SPIDER_SCRIPT = """
import sys
import scrapy
from scrapy.crawler import AsyncCrawlerProcess

class BaselineSpider(scrapy.Spider):
    name = "baseline"
    start_urls = open(sys.argv[1]).read().split()

    def parse(self, response):
        pass

process = AsyncCrawlerProcess({
    "LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False, "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
})
process.crawl(BaselineSpider)
process.start()
"""


def make_page(kilobytes):
    """Return an article padded with `kilobytes` of menu markup, which compresses like that of a real page."""
    rng = random.Random(0)
    menu = b""
    while len(menu) < kilobytes * 1000:
        values = (rng.getrandbits(16), rng.getrandbits(40), rng.getrandbits(10))
        menu += b'<li class="menu-item item-%x"><a href="/topics/%x/index.html">Topic %d</a></li>\n' % values
    replacement = b'<meta name="pdate" content="20160305"></head><body><ul>' + menu + b"</ul>"
    return make_article(make_nytimes_url(0)).replace(b"</head><body>", replacement)


def get_child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def measure_crawlers(page_count, kilobytes, run_count):
    """Return [max pages per second, max pages per CPU second] for the baseline spider and for harvest.

    The times include process startup.
    """
    page, requested_paths = make_page(kilobytes), []

    class PageHandler(QuietHandler):
        def do_GET(self):
            if self.path == "/robots.txt":
                self.send_full_response(404, {}, b"")
                return
            requested_paths.append(self.path)
            # Each body is unique, because the store deduplicates identical bodies.
            self.send_full_response(
                200, {"Content-Type": "text/html"}, page + f"<!-- {self.path} -->".encode()
            )

    def measure_throughput(command, environment):
        requested_paths.clear()
        start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        assert len(requested_paths) == page_count
        elapsed_seconds = time.perf_counter() - start_time
        return page_count / elapsed_seconds, page_count / (get_child_cpu_seconds() - start_cpu_seconds)

    baseline_runs, harvest_runs = [], []
    with serve_on_loopback(PageHandler) as server_url:
        for _ in range(run_count):
            with tempfile.TemporaryDirectory() as directory:
                urls_path, mirror_urls_path = Path(directory, "urls.txt"), Path(directory, "mirror-urls.txt")
                urls_path.write_text("\n".join(map(make_nytimes_url, range(page_count))))
                mirror_urls = urls_path.read_text().replace("https://www.nytimes.com", server_url)
                mirror_urls_path.write_text(mirror_urls)
                command = [sys.executable, "-c", BASELINE_SPIDER_SCRIPT, mirror_urls_path]
                baseline_runs.append(measure_throughput(command, {}))
                command = [
                    *HARVEST_COMMAND,
                    "nytimes",
                    "--urls",
                    urls_path,
                    "--route",
                    "live",
                    "--data",
                    directory,
                ]
                environment = {"HARVEST_MIRRORS": f"nytimes.com={server_url}"}
                harvest_runs.append(measure_throughput(command, environment))
    return [[max(rates) for rates in zip(*runs, strict=True)] for runs in (baseline_runs, harvest_runs)]


def main(pages=5000, kilobytes=100, rounds=3):
    baseline_rates, harvest_rates = measure_crawlers(pages, kilobytes, rounds)
    print(f"Crawling {pages:,} pages of {kilobytes} KB on loopback, best of {rounds}")
    for name, (elapsed_rate, cpu_rate) in (("Scrapy baseline", baseline_rates), ("harvest", harvest_rates)):
        print(f"{name:20}{elapsed_rate:6,.0f} pages/s {cpu_rate:6,.0f} per CPU second")
    elapsed_ratio, cpu_ratio = harvest_rates[0] / baseline_rates[0], harvest_rates[1] / baseline_rates[1]
    print(f"{'ratio':20}{elapsed_ratio:6.0%}         {cpu_ratio:6.0%} (target 80%)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    for option in ("--pages", "--kilobytes", "--rounds"):
        parser.add_argument(option, type=int)
    main(**vars(parser.parse_args()))
