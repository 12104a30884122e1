"""Sentences, masks and datasets: reading, checking and writing, for any task."""
