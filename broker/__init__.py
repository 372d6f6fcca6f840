"""Wiring, and everything that touches the outside."""
