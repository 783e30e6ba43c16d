"""Streams of frames whose number is not known, such as those of a scanner in use."""
