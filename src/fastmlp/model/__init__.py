"""What predicts, the record of how it was trained, and its scores."""
