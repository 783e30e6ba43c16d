"""The record of all that IVUS adds to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, LabelLayer, Subject

TISSUE_LABELS, CLASSIFIED = "tissue labels", "classified"  # The viewer's layers.
# Calcium is orange here, because the white of virtual histology would not show on its bright echo.
PAINTED_TISSUES = {
    1: ("lumen", "#2b5fb8"),
    2: ("lipidic", "#d7e82f"),
    3: ("fibrotic", "#1d8a36"),
    4: ("calcified", "#ff5a1f"),
}

CONTOUR_COLOURS = {"lumen": "#ff3b30", "vessel": "#ffb000", "stent": "#29d3ff"}

SUBJECT = Subject(
    outputs={
        "ivus": "specklestat.ivus.tissue_figures:list_outputs",
        "echogenicity": "specklestat.ivus.tissue_figures:ECHO_OUTPUTS",
    },
    command_groups={"ivus": "Intravascular ultrasound."},
    commands={
        "ivus contours": Command(
            "specklestat.ivus.commands:contours",
            "Segment and measure the lumen and vessel of a pullback.",
        ),
        "ivus compare": Command(
            "specklestat.ivus.commands:compare",
            "Match two pullbacks of an artery, and measure the change of its plaque.",
        ),
        "ivus reconstruct": Command(
            "specklestat.ivus.commands:reconstruct",
            "Go from RF to the polar envelope and its image.",
        ),
        "ivus map": Command(
            "specklestat.ivus.commands:map_vessel",
            "Map a speckle mixture's classes, without training.",
        ),
        "ivus classify": Command(
            "specklestat.ivus.commands:classify", "Classify and measure plaque with your own model."
        ),
        "ivus train": Command(
            "specklestat.ivus.commands:train", "Train a plaque classifier on labelled frames."
        ),
        "ivus evaluate": Command(
            "specklestat.ivus.commands:evaluate", "Cross-validate a plaque classifier by artery."
        ),
    },
    study_steps={"ivus": "specklestat.ivus.study_step:PullbackStep"},
    viewer_maps="specklestat.ivus.plaque_widget:list_map_methods",
    recognise_bmode="specklestat.ivus.pullback:recognise_cross_section",
    widgets=[
        "specklestat.ivus.contour_widget:ContourSection",
        "specklestat.ivus.plaque_widget:PlaqueSection",
    ],
    layers={
        TISSUE_LABELS: LabelLayer(classes=PAINTED_TISSUES, editable=True, geometry="ivus"),
        CLASSIFIED: LabelLayer(classes=PAINTED_TISSUES, editable=True),
        "lumen": LabelLayer(["#ff3b30"]),
    },
)
