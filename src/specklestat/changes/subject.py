"""The record of all that the comparison of scans adds to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    outputs={"compare": "specklestat.changes.comparing:Comparing.OUTPUTS"},
    commands={
        "compare": Command(
            "specklestat.changes.commands:compare",
            "Outline what changed between two scans, or in a recording.",
            "map",
        )
    },
)
