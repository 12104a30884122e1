"""What earlier releases stored, brought to today's formats. No other code knows the past."""
