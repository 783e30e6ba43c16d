"""Frames, analyses, the loop that runs them, the registry of subjects, and the output folder."""
