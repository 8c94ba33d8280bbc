// `keyreel serve` answers with its own script in place of this one.
