"""Atomic writes, transactions, the cache, URLs and content identity."""
