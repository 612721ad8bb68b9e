"""Records on disk, and readers for users' files."""
