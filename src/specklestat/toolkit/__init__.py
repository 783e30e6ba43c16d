"""What a subject builds its command, its step of a study and its widget from."""
