"""What `Results` and `Classifier` offer to someone who works interactively."""
