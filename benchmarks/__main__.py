"""Print benchmarks as Markdown tables: python -m benchmarks [NAME ...]."""

import subprocess
import sys

from benchmarks import (
    accuracy,
    cohorts,
    commands,
    features,
    ivus,
    lesion_features,
    live,
    peers,
    reading,
    segmentation,
    sequences,
    spectra,
    studies,
    viewer,
)

BENCHMARKS = {
    "accuracy": accuracy.maps,
    "coverage": accuracy.coverage,
    "noise": accuracy.noise,
    "volumes": sequences.volumes,
    "change": sequences.change,
    "ablation": sequences.ablation,
    "live": live.speed,
    "live-memory": live.memory,
    "lesions": accuracy.lesions,
    "lesion-features": lesion_features.against_radiologists,
    "mirp": lesion_features.against_mirp,
    "livers": segmentation.livers,
    "breasts": segmentation.breasts,
    "tracking": segmentation.tracking,
    "lesion-scores": segmentation.scores,
    "planted": segmentation.planted,
    "lesion-speed": segmentation.speed,
    "plaque": accuracy.plaque,
    "contours": ivus.contours,
    "gating": ivus.gating,
    "follow-up": ivus.follow_up,
    "pullbacks": ivus.speed,
    "filters": accuracy.filters,
    "spectra": spectra.scenes,
    "steatosis": spectra.livers,
    "pymust": spectra.independent,
    "features": features.speed,
    "memory": features.memory,
    "srad": features.srad,
    "opencv": peers.window_maps,
    "itk": peers.attenuation,
    "sam": peers.prompts,
    "reading": reading.speed,
    "commands": commands.speed,
    "first-runs": commands.first_runs,
    "viewer": viewer.speed,
    "batch": cohorts.batch,
    "studies": studies.false_findings,
    "adjusted": studies.adjusted_tests,
    "classifiers": studies.classifiers,
    "recording": cohorts.recording,
}
ON_REQUEST = ("mirp", "pymust", "itk", "sam", "viewer")  # they need another package or a screen


def print_table(name):
    print(f"\n## {name}\n")
    for number, row in enumerate(BENCHMARKS[name]()):
        if number == 0:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        cells = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row.values()]
        print(f"| {' | '.join(cells)} |", flush=True)


names = sys.argv[1:] or [name for name in BENCHMARKS if name not in ON_REQUEST]
if unknown := [name for name in names if name not in BENCHMARKS]:
    sys.exit(f"There is no benchmark {unknown[0]!r}. There are: {', '.join(BENCHMARKS)}.")
if len(names) == 1:
    print_table(names[0])
else:  # a process each, since a command's peak memory starts from that of its parent
    for name in names:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
