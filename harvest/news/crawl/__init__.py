"""The Scrapy crawl, which runs in a child process."""
