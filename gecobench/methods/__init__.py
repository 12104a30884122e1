"""Attribution methods, and the one door through which all are called."""
