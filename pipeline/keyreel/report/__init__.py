"""Pages and tables, made from finished results."""
