"""Learning and finding actions. `support.py` is the action paper's saliency."""
