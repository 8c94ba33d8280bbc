"""Descriptors: pictures in, rows of numbers out."""
