"""The parts from which the viewer and the subjects build widgets. They need the extra `viewer`."""
