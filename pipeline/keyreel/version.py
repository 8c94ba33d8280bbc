"""The release, and the versions of what it writes."""

VERSION = "0.1.0"
STORE_FORMAT = 1
MODEL_FORMAT = 1
