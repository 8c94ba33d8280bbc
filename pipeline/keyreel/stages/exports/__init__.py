"""Contact sheets, chapters and recap videos."""
