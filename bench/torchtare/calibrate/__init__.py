"""The command `calibrate`: real gates of a known slowdown, and the threshold that they advise."""
