"""What happened in a recording, and when its camera showed nothing."""
