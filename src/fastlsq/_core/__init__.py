"""Drivers that run without the GIL: passes over a table, and solves on its triangle."""
