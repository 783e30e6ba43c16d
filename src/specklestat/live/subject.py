"""The record of what live streams add to the commands."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    commands={
        "live": Command(
            "specklestat.live.commands:live",
            "Map a scanner's frames as they arrive, or replay a recording.",
        )
    },
)
