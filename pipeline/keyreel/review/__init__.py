"""Pages and tables, made from the catalog."""
