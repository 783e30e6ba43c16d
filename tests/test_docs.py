"""The manual's examples, each page's in order in a folder of its own."""

import re
import shlex
from pathlib import Path

import pytest
from scipy.io import savemat

import specklestat as sst

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:<!-- ([^\n]+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def examples(page):
    return BLOCK.findall(page.read_text("utf-8"))


# The example of architecture.md is a package of its own; tests/engine/test_registry.py runs it.
# The examples of matlab.md need Octave; tests/test_matlab.py runs them.
RUN_ELSEWHERE = {ROOT / "docs/architecture.md", ROOT / "docs/matlab.md"}
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - RUN_ELSEWHERE)]
PAGES = [page for page in PAGES if examples(page)]
# A released page is run too, once no page of today's has just its examples.
RELEASED = [
    page
    for page in sorted(ROOT.glob("tests/releases/*/manual/*.md"))
    if examples(page) not in map(examples, PAGES)
]


def run_examples(text, run):
    names, count = {}, 0
    for note, language, code in BLOCK.findall(text):
        if note.startswith("file: "):
            Path(note.removeprefix("file: ")).write_text(code)
        elif language == "python" and note != "not run":
            exec(code, names)
            count += 1
        elif language == "sh":
            for words in (shlex.split(line, comments=True) for line in code.splitlines()):
                if words[0] == "specklestat" and words[1] != "view":
                    run(*words[1:])
                    count += 1
    return count


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES + RELEASED, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "README.md":  # its examples are on the reader's own files
        for name in ("scan.mat", "after.mat"):
            savemat(name, {"rf": sst.simulate.liver(rng=0)[0].values})
        savemat("before.mat", {"rf": sst.simulate.liver([], rng=0)[0].values})
        phantom = sst.simulate.reference_phantom(rng=0).values
        gain = sst.simulate.liver(rng=0)[0].values.std() / phantom.std()  # One scanner setting.
        savemat("phantom.mat", {"rf": gain * phantom})
        savemat("pullback.mat", {"rf": sst.simulate.artery(2, rng=0)[0].values.transpose(1, 2, 0)})
        Path("study.csv").write_text("file\nscan.mat")
    assert run_examples(page.read_text("utf-8"), run) >= (6 if page.name == "README.md" else 1)


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"::: specklestat\.(\S+)", (ROOT / "docs/reference.md").read_text()))
    public = {*sst.__all__} - {"ivus", "simulate", "__version__"}
    for module in ("ivus", "simulate"):
        public |= {
            f"{module}.{name}" for name in getattr(sst, module).__all__ if not name.isupper()
        }
    assert sst.PlaqueClassifier is sst.ivus.PlaqueClassifier  # It is listed once, under IVUS.
    assert public - {"PlaqueClassifier"} <= listed


@pytest.mark.parametrize("package", [sst, sst.ivus, sst.simulate])
def test_no_module_has_a_public_functions_name(package):
    """Importing such a module would put it in the function's place."""
    modules = {path.stem for path in Path(package.__file__).parent.iterdir()}
    assert modules & set(package.__all__) <= {"ivus", "simulate"}
