"""Evaluation of JavaScript on a generated HTML page in headless Chromium, without network access."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest


def evaluate_in_browser(page_path, script, temp_directory):
    """Run `script`, a JavaScript function body, after the page's scripts, and return its JSON result.

    The calling test is skipped if Chromium is not installed.
    """
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        pytest.skip("Chromium is not on the PATH")
    # The result replaces the content of the page, so that `--dump-dom` prints it.
    probe = f"<script>document.documentElement.textContent = JSON.stringify((() => {{{script}}})())</script>"
    probe_path = temp_directory / "probed.html"
    probe_path.write_text(page_path.read_text(encoding="utf-8") + probe, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={temp_directory / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    process = subprocess.run(
        [browser, *flags, "--dump-dom", probe_path.as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(html.unescape(re.search(r"<html[^>]*>(.*)</html>", process.stdout, re.DOTALL)[1]))
