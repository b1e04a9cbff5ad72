"""Local web applications: the review page and the live page."""
