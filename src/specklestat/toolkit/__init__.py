"""The parts from which a subject builds its commands, its study step and its widgets."""
