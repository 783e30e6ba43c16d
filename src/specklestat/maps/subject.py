"""The registry entry of speckle maps: their commands, study steps and viewer methods."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    outputs={"map": "specklestat.maps.models:map_outputs"},
    commands={
        "map": Command(
            "specklestat.maps.commands:map_scan",
            "Map a scan's speckle, and measure regions of it.",
            "map",
        ),
        "fit": Command(
            "specklestat.maps.commands:fit",
            "Rank the speckle models of one scan, or compare them in several.",
        ),
    },
    study_steps={
        "map": "specklestat.maps.study_steps:RegionStatisticsStep",
        "fit": "specklestat.maps.study_steps:ModelRankingStep",
    },
    viewer_maps="specklestat.maps.widget:list_map_methods",
)
