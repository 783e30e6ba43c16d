"""The record of all that spectra add to the commands, the viewer and studies."""

from specklestat.engine.registry import Command, Subject

SUBJECT = Subject(
    outputs={"spectral": "specklestat.spectra.measures:list_outputs"},
    commands={
        "spectral": Command(
            "specklestat.spectra.commands:spectral",
            "Map attenuation and backscatter against a phantom.",
            "map",
        )
    },
    study_steps={"spectral": "specklestat.spectra.study_step:SpectralStep"},
    tissue_maps={"spectral": "specklestat.spectra.spectral:prepare_tissue_maps"},
    viewer_maps="specklestat.spectra.widget:list_map_methods",
)
