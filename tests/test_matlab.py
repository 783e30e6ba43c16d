"""The code of docs/matlab.md, in GNU Octave."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import specklestat as sst

PAGE = Path(__file__).parents[1] / "docs/matlab.md"


def octave(code, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        ["octave-cli", "--no-init-file", "--eval", f"pkg load netcdf\n{code}"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_page_gives_the_librarys_map(tmp_path):
    if not shutil.which("octave-cli") or octave("", tmp_path).returncode:
        pytest.skip("Octave with its netcdf package is not installed")
    rf = sst.simulate.liver(rng=0)[0].values
    savemat(tmp_path / "workspace.mat", {"rf": rf})
    code = "".join(re.findall(r"```matlab\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    ran = octave(f"load workspace.mat\n{code}save -v7 seen.mat m depth deep", tmp_path)
    assert ran.returncode == 0, ran.stderr
    seen = loadmat(tmp_path / "seen.mat", squeeze_me=True)
    expected = sst.nakagami(sst.as_scan(rf, kind="rf", fs=12e6, probe_radius=50, sector_angle=60))
    np.testing.assert_allclose(seen["m"], expected.m, rtol=1e-5)
    np.testing.assert_allclose(seen["depth"], expected.depth_mm, rtol=1e-5)
    assert 0 < seen["deep"].size < rf.size
