"""Overlays of theory on measurement, and the report."""
