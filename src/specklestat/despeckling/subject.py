"""The record of all that despeckling adds to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    outputs={"despeckle": "specklestat.despeckling.filters:Despeckling.OUTPUTS"},
    commands={
        "despeckle": Command(
            "specklestat.despeckling.commands:despeckle",
            "Remove speckle from RF, an envelope or a B-mode image.",
        )
    },
    study_steps={"despeckle": "specklestat.despeckling.study_step:DespecklingStep"},
    widgets=["specklestat.despeckling.widget:DespeckleSection"],
)
