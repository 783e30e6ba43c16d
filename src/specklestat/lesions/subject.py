"""The record of all that lesions add to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, LabelLayer, NamedRegion, Subject

CANDIDATES, LIVER, SET_ASIDE = "candidates", "liver", "set aside"  # The viewer's layers.
_LIVER_REGIONS = {
    "liver": "the liver without its capsule, vessels, masses and shadows",
    "liver-box": "the parenchyma in a box of 30 by 30 mm, whose top is 20 mm under the capsule",
}

SUBJECT = Subject(
    outputs={"locate": "specklestat.lesions.detection:LesionDetection.OUTPUTS"},
    commands={
        "locate": Command(
            "specklestat.lesions.commands:locate", "Outline candidate lesions.", "map"
        ),
        "train": Command(
            "specklestat.lesions.commands:train", "Learn to outline your own organ.", "none"
        ),
    },
    study_steps={
        "locate": "specklestat.lesions.study_step:CandidateStep",
        "lesions": "specklestat.lesions.study_step:LesionStep",
    },
    regions={
        name: NamedRegion(
            "specklestat.lesions.parenchyma:find_liver_region",
            description,
            f"The region was {description}, as found by networks trained on public "
            "images [@xu2022].",
        )
        for name, description in _LIVER_REGIONS.items()
    },
    widgets=["specklestat.lesions.widget:LesionSection"],
    layers={
        CANDIDATES: LabelLayer(
            ["#c51cff", "#ff1744", "#7c4dff", "#ff80ab", "#a1500f", "#880e4f"],
            editable=True,
            caution="made after selection",
        ),
        LIVER: LabelLayer(["#ffd600"]),
        SET_ASIDE: LabelLayer(["#b0bec5"]),
    },
)
