"""Rows that arrive in pieces."""
