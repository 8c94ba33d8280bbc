"""The key-frame paper's features: Fisher vectors of three local descriptors."""
