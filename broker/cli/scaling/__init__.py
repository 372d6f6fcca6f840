"""Scaling on backlog: `policy` says how many workers to run, and `pool` runs them."""
