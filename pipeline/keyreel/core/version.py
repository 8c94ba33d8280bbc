"""The release, and the versions of what it writes."""

VERSION = "0.2.0"
STORE_FORMAT = 2
MODEL_FORMAT = 2
