"""Records on disk, and readers for users' files."""

from empirical.store.folder import load

__all__ = ["load"]
