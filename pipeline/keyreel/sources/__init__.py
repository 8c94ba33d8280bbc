"""Listing footage, naming cameras, and reading label and workflow files."""
