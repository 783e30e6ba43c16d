"""The positions of a pullback's frames, as DICOM files state them."""

import struct

import numpy as np
import pydicom
import pytest

import specklestat as sst
from specklestat.scan.coordinates import compute_frame_positions


def write_pullback(path, private=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality = pydicom.uid.UltrasoundMultiFrameImageStorage, "IVUS"
    data.set_pixel_data(np.zeros((4, 16, 16), np.uint8), "MONOCHROME2", 8)
    data.update(tags)
    if private:
        data.add_new(0x000B1001, *private)
    data.save_as(path, enforce_file_format=True)
    return path


def test_uneven_frames_lie_where_their_times_put_them(tmp_path):
    path = write_pullback(
        tmp_path / "a.dcm", IVUSPullbackRate=0.5, FrameTimeVector=[0, 800, 600, 1400]
    )
    assert compute_frame_positions(sst.read(path, frames="1:")) == pytest.approx([0.4, 0.7, 1.4])
    assert compute_frame_positions(sst.read(path, frame_spacing=1)) == pytest.approx([0, 1, 2, 3])


@pytest.mark.parametrize("private", [("FD", 0.5), ("DS", "0.5"), ("UN", struct.pack("<d", 0.5))])
def test_boston_scientifics_private_speed(tmp_path, private):
    path = write_pullback(tmp_path / "a.dcm", private, FrameTime=40)
    assert sst.read(path).frame_spacing == pytest.approx(0.02)
    write_pullback(path, private, FrameTime=40, Modality="US", Manufacturer="Another maker")
    assert np.isnan(compute_frame_positions(sst.read(path))).all()
