"""The `tbounds` command."""
