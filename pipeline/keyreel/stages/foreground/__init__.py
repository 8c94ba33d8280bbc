"""What does not fit the usual picture. `leverage.py` is the detector."""
