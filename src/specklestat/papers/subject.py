"""The record of all that the papers' experiments add to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    commands={
        "demo": Command(
            "specklestat.papers.commands:demo",
            "Simulate a liver and a diseased artery, and analyse both.",
        ),
        "reproduce": Command(
            "specklestat.papers.commands:reproduce",
            "Repeat the experiments of the papers on MKL and IVUS.",
        ),
    },
)
