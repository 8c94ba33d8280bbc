"""Pictures of the key-frames."""
