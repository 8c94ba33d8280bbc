"""`keyreel serve`: the pages, with what needs a server."""
