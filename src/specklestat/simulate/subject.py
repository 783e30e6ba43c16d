"""The record of all that the simulator adds to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    commands={
        "simulate": Command(
            "specklestat.simulate.commands:simulate",
            "Simulate a scan whose ground truth is known.",
            "none",
        )
    },
)
