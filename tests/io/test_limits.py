"""Small files that declare far more than they hold."""

import h5py
import numpy as np
import pytest
import scenes

import specklestat as sst
from specklestat.io.xml_files import parse_xml


@pytest.mark.parametrize("chunks", [None, (1, 256, 40)])
@pytest.mark.parametrize("frames", [10**5, 10**8])
def test_an_hdf5_file_that_declares_too_many_frames(tmp_path, frames, chunks):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        stack = file.create_dataset("rf", (frames, 256, 40), "i2", chunks=chunks)
        if chunks:
            stack[0] = scenes.counts((256, 40))
    with pytest.raises(sst.InputError, match="limit"):
        sst.read(tmp_path / "scan.h5")
    with pytest.raises(sst.InputError, match="limit"):
        sst.read_mask(tmp_path / "scan.h5", np.ones((256, 40)))


def test_a_result_that_declares_too_much(tmp_path):
    with h5py.File(tmp_path / "maps.nc", "w") as file:
        file.create_dataset("m", (10**8, 256, 40), "f4", chunks=(1, 256, 40))
    with pytest.raises(sst.InputError, match="limit"):
        sst.load(tmp_path / "maps.nc")


def test_deeply_nested_xml(tmp_path):
    (tmp_path / "deep.xml").write_text("<Fm>" * 10**5 + "</Fm>" * 10**5)
    with pytest.raises(sst.InputError, match="limit of 32"):
        parse_xml(tmp_path / "deep.xml")
