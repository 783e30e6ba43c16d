"""The record of all that the comparison of scans adds to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    outputs={"compare": "specklestat.changes.comparison:Comparison.OUTPUTS"},
    commands={
        "compare": Command(
            "specklestat.changes.commands:compare",
            "Find the zones that changed between two scans, or during a recording.",
            "map",
        )
    },
    study_steps={"compare": "specklestat.changes.study_step:ComparisonStep"},
)
