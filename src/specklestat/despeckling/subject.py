"""The registry entry of despeckling: its command, study step and viewer tab."""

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
