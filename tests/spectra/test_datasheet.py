"""A phantom's backscatter table gives the same coefficients in whatever units it states."""

import numpy as np
import pandas as pd
import pytest

import specklestat as sst
from specklestat.spectra.datasheet import read_backscatter

MEGAHERTZ = np.array([2.0, 3.0, 5.0])
COEFFICIENTS = 1e-3 * (MEGAHERTZ / 3) ** 3.5


def written(tmp_path, headings, *columns):
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    (path := tmp_path / "sheet.csv").write_text("\n".join([headings, *rows]), "utf-8")
    return path


@pytest.mark.parametrize(
    ("heading", "factor"),
    [
        ("backscatter", 1),
        ("Backscatter coefficient (1/(cm sr))", 1),
        ("BSC [cm^-1 sr^-1]", 1),
        ("BSC (1/cm-Str)", 1),
        ("BSC (cm\u00b7sr)\u207b\u00b9", 1),
        ("BSC (1/m/sr)", 100),
        ("bsc_per_m_per_sr", 100),
        ("BSC (mm-1 sr-1)", 0.1),
        ("BSC (1e-4 /cm/sr)", 1e4),
        ("BSC (E-04 cm-1 sr-1)", 1e4),
        ("BSC (x10^-3 1/cm/sr)", 1e3),
        ("BSC (\u00d710\u207b\u2074 cm\u207b\u00b9 sr\u207b\u00b9)", 1e4),
        ("BSC \u00d7 10\u2074", 1e4),
        ("BSC x 1000", 1e3),
        ("BSC (0.001/(cm sr))", 1e3),
        ("BSC (10**-2 m-1 sr-1)", 1e4),
    ],
)
def test_units_of_backscatter(tmp_path, heading, factor):
    found = read_backscatter(
        written(tmp_path, f"f (MHz),{heading}", MEGAHERTZ, COEFFICIENTS * factor)
    )
    np.testing.assert_allclose(found, [MEGAHERTZ, COEFFICIENTS])


@pytest.mark.parametrize(
    ("heading", "reference"), [("BSC (dB)", 1), ("BSC (dB re 1e-4 /cm/sr)", 1e-4)]
)
def test_decibels(tmp_path, heading, reference):
    decibels = 10 * np.log10(COEFFICIENTS / reference)
    found = read_backscatter(written(tmp_path, f"frequency,{heading}", MEGAHERTZ, decibels))
    np.testing.assert_allclose(found, [MEGAHERTZ, COEFFICIENTS])


def test_other_layouts(tmp_path):
    headings = "Attenuation (dB/cm/MHz),BSC,BSC SD,Frequency\n,1/m/sr,1/m/sr,kHz"
    columns = [0.5] * 3, 100 * COEFFICIENTS, COEFFICIENTS, 1e3 * MEGAHERTZ
    frame = pd.DataFrame({"freq_hz": 1e6 * MEGAHERTZ, "bsc (1e-4/cm/sr)": 1e4 * COEFFICIENTS})
    for table in (written(tmp_path, headings, *columns), frame):
        np.testing.assert_allclose(read_backscatter(table), [MEGAHERTZ, COEFFICIENTS])


@pytest.mark.parametrize(
    ("heading", "factor", "message"),
    [
        ("BSC (2e-4 /cm/sr)", 1, "not understood"),
        ("BSC (1/um/sr)", 1, "not understood"),
        ("BSC (1/(cm sr MHz^4))", 1, "not understood"),
        ("log BSC", 1, "logarithms"),
        ("BSC", 1e4, "No phantom has"),
    ],
)
def test_an_unclear_unit_is_refused(tmp_path, heading, factor, message):
    with pytest.raises(sst.InputError, match=message):
        read_backscatter(written(tmp_path, f"MHz,{heading}", MEGAHERTZ, COEFFICIENTS * factor))
