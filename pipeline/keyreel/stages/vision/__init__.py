"""Learned models on the few frames that matter. Only `networks.py` imports torch."""
