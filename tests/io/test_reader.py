import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes
import writers
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from writers import FILES, GREY, IQ, RF

import specklestat as sst
from specklestat.io import candidates, reader
from specklestat.scan.geometry import Geometry


@pytest.fixture(params=FILES)
def written(request, tmp_path):
    write, values, facts = FILES[request.param]
    write(tmp_path / request.param)
    return tmp_path / request.param, values, facts


class TestContract:
    def test_values_and_facts(self, written):
        path, values, facts = written
        scan = sst.read(path)
        np.testing.assert_array_equal(scan, values)
        assert scan.dims == ("frame", "depth", "line")[-values.ndim :]
        assert {name: scan.attrs[name] for name in facts} == pytest.approx(facts)
        assert not re.search("2031|Secret", str(scan.attrs))

    def test_hints_override(self, written):
        scan = sst.read(written[0], fs="77MHz", pitch=0.5, geometry="linear")
        speed = scan.attrs["sound_speed"]
        assert (Geometry.of(scan).spacing, scan.pitch) == pytest.approx((speed / 154e3, 0.5))

    def test_frame_by_frame_gives_the_same(self, written, monkeypatch):
        for module in (candidates, reader):
            monkeypatch.setattr(module, "EAGER_BYTES", 0)
        np.testing.assert_array_equal(sst.read(written[0])[..., 5:, :], written[1][..., 5:, :])

    def test_a_cut_file_is_refused(self, written):
        path = written[0]
        if path.suffix in (".csv", ".txt"):
            pytest.skip("text has no length to check")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(sst.InputError, match=re.escape(path.name)):
            sst.read(path)

    def test_damage_never_crashes_or_allocates_much(self, written):
        path = written[0]
        whole = path.read_bytes()
        if whole.startswith(b"MATLAB 5"):
            pytest.skip("SciPy's reader can crash on a corrupt type code; see docs/formats.md")
        sst.read(path)
        places = st.one_of(st.integers(0, min(len(whole), 600) - 1), st.integers(0, len(whole) - 1))

        @given(
            st.dictionaries(places, st.sampled_from([0, 1, 57, 127, 255]), min_size=1, max_size=6)
        )
        def damage(changes):
            data = bytearray(whole)
            for place, value in changes.items():
                data[place] = value
            path.write_bytes(data)
            tracemalloc.start()
            try:
                assert sst.read(path).ndim in (2, 3)
            except sst.InputError as error:
                assert path.name in str(error)
            finally:
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            assert peak < 2**28

        damage()


def test_several_scans_are_listed(tmp_path):
    savemat(tmp_path / "two.mat", {"before": RF[0], "after": RF[1]})
    with pytest.raises(sst.InputError, match=r"before \(256 x 40 int16\), after .*variable"):
        sst.read(tmp_path / "two.mat")
    np.testing.assert_array_equal(sst.read(tmp_path / "two.mat", variable="after"), RF[1])


def test_oasbud(tmp_path):
    fields = [(name, "O") for name in ("id", "rf1", "rf2", "roi1", "roi2")]
    rows = [("Secret", frame, frame, frame > 0, frame < 0) for frame in RF]
    savemat(tmp_path / "OASBUD.mat", {"data": np.array(rows, fields)})
    scan = sst.read(tmp_path / "OASBUD.mat", variable="data[1].rf2")
    assert (scan.fs, scan.pitch) == (40e6, 38 / 40)
    np.testing.assert_array_equal(
        sst.read_mask(tmp_path / "OASBUD.mat:data[1].roi2", scan), RF[1] < 0
    )


def test_headerless_files(tmp_path):
    writers.BY_LINE.astype(">i2").tofile(tmp_path / "scan.bin")
    np.testing.assert_array_equal(sst.read(tmp_path / "scan.bin", shape="40x256", dtype=">i2"), RF)
    np.savetxt(tmp_path / "column.txt", RF[0].ravel(), "%d")
    np.testing.assert_array_equal(sst.read(tmp_path / "column.txt", shape=(256, 40)), RF[0])
    with pytest.raises(sst.InputError, match="not a whole number"):
        sst.read(tmp_path / "scan.bin", shape="41x256", dtype="int16")


def test_a_data_frames_row_and_column_numbers_are_no_samples(tmp_path):
    pd.DataFrame(RF[0]).to_csv(tmp_path / "rf.csv")
    np.testing.assert_array_equal(sst.read(tmp_path / "rf.csv"), RF[0])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (20 * np.log10(abs(IQ[0]) / 4000 + 1e-5), "log-compressed"),
        (20 * np.log10(abs(IQ[0]) + 1), "log-compressed"),
        (GREY[0] * 1.0, "log-compressed"),
        (GREY[0] / 255, "log-compressed"),
        (IQ[0].real, "only the I or the Q"),
        (np.zeros((64, 64)), "blank"),
        (np.ones((9, 9, 9, 9)), "Doppler ensemble"),
        (np.ones(999), "no two-dimensional array"),
        (np.array([{}], object), "Python objects"),
    ],
)
def test_what_is_no_linear_scan_is_not_analysed(tmp_path, values, message):
    np.save(tmp_path / "x.npy", values)
    with pytest.raises(sst.InputError, match=message):
        sst.nakagami(sst.read(tmp_path / "x.npy"))


def test_doppler_and_channel_data_are_refused(tmp_path):
    writers.ultrasonix(tmp_path / "flow.crf", code=512)
    (tmp_path / "flow.raw").write_bytes(writers.clarius_raw(writers.BY_LINE, 2))
    (tmp_path / "flow.yml").write_text(writers.sidecar(2, np.arange(40) // 8), encoding="utf-8")
    savemat(tmp_path / "channels.mat", {"RF": RF[0], "param": {"TXdelay": np.zeros(40)}})
    for name, reason in (
        ("flow.crf", "Doppler"),
        ("flow.raw", "Doppler"),
        ("channels.mat", "channel data"),
    ):
        with pytest.raises(sst.InputError, match=reason):
            sst.read(tmp_path / name)


def test_a_placeholder_or_stale_spacing_is_no_calibration(tmp_path):
    writers.itk(tmp_path / "ones.mha", Comment="spacing of 1")
    writers.dicom(tmp_path / "resized.dcm", box=80)
    for name in ("ones.mha", "resized.dcm"):
        assert Geometry.of(sst.read(tmp_path / name)).spacing is None


def test_a_clarius_box_has_its_place_its_gain_and_its_mask(tmp_path):
    writers.clarius_tar(tmp_path / "capture.tar")
    scan = sst.read(tmp_path / "capture.tar")
    np.testing.assert_allclose(Geometry.of(scan).positions(0, 0), [(50 - 95.5) * 0.2, 3.85])
    assert scan.gain_db[:, 0].values == pytest.approx([23.85, 5])
    view = np.zeros((120, 192), np.uint8)
    view[30:50, 60:70] = 1
    np.save(tmp_path / "mask.npy", view)
    rows, lines = np.nonzero(sst.read_mask(tmp_path / "mask.npy", scan))
    assert [rows.min(), rows.max(), lines.min(), lines.max()] == pytest.approx(
        [18, 98, 10, 19], abs=1
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capture.tar", "mask.npy"]


def test_an_image_is_analysed_only_approximately(run, tmp_path):
    writers.dicom(tmp_path / "scan.dcm")
    refusal = run("map", tmp_path / "scan.dcm", "-o", tmp_path / "out", status=1)
    assert "Export RF" in refusal and "--dynamic-range" not in refusal
    run("map", tmp_path / "scan.dcm", "-o", tmp_path / "out", "--dynamic-range", "60")
    table = pd.read_csv(tmp_path / "out/regions.csv")
    assert table.approximate.all() and xr.load_dataset(tmp_path / "out/maps.nc").m.approximate
    np.testing.assert_allclose(table.m, sst.region_statistics(np.abs(IQ)).m, rtol=0.03)
    assert "Results are approximate" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for path in filter(Path.is_file, (tmp_path / "out").rglob("*")):
        assert not re.search(b"Secret|20310405", path.read_bytes())


def test_a_mask_drawn_on_the_exported_image_comes_back(run, tmp_path):
    from PIL import Image

    writers.ultrasonix(tmp_path / "convex.rf")
    run("export", tmp_path / "convex.rf", "-o", tmp_path)
    drawn = np.zeros_like(Image.open(tmp_path / "bmode.png"))
    drawn[:, drawn.shape[1] // 2 :] = 255
    Image.fromarray(drawn).save(tmp_path / "mask.png")
    mask = sst.read_mask(tmp_path / "mask.png", sst.read(tmp_path / "convex.rf"))
    assert mask[:, 20:].all() and not mask[:, :20].any()


REAL = {
    "terason/2.mat": ((1247, 256), "rf"),
    "itk/MouseLiverRF.mha": ((4, 1536, 128), "rf"),
    "itk/MouseLiverB.mha": ((4, 512, 128), "bmode"),
    "ultrasonix/phant1.rf": ((2, 2864, 256), "rf"),
    "ultrasonix/phant1.b8": ((2, 616, 660), "bmode"),
    "ivus/rfEnv.mat": ((256, 256), "envelope"),
    "breast/train/breast-case007.jpg": ((537, 485), "bmode"),
    "plus/BkCurvilinearRfData.igs.mhd": ((1740, 358), "iq"),
    "plus/BkCurvilinearRfData.raw": ((1740, 358), "iq"),
    "plus/UltrasonixLinearRfData.igs.mha": ((2080, 256), "rf"),
    "clarius/carotid_env.raw": ((592, 304), "bmode"),
    "picmus/DAS_4.hdf5": ((4, 256, 256), "envelope"),
    "zea/picmus_envelope.hdf5": ((256, 256), "envelope"),
    "dicom/OBXXXX1A.dcm": ((600, 800), "bmode"),
    "dicom/examples_ybr_color.dcm": ((30, 240, 320), "bmode"),
}
REFUSED = {
    "clarius/carotid_iq.raw": "Doppler",
    "clarius/carotid_env.yml": "sidecar",
    "must/PWI_disk.mat": "channel data",
    "picmus/expe_cont.mat": "no two-dimensional array",
    "ivus/rfEnvmaps.mat": "probability maps",
    "vevo/sample.iq.xml": "Vevo",
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_open(data, name):
    scan = sst.read(data / name)
    assert (scan.shape, scan.kind) == REAL[name]
    assert (scan.geometry == "ivus") == (name == "ivus/rfEnv.mat")


@pytest.mark.parametrize("name", REFUSED)
def test_real_files_are_refused_for_the_right_reason(data, name):
    with pytest.raises(sst.InputError, match=REFUSED[name]):
        sst.read(data / name)


@pytest.mark.parametrize("row", [0, 30, -1])
def test_a_corrupt_cell_of_a_text_matrix_costs_no_row(tmp_path, row):
    cells = scenes.speckle(shape=(60, 24)).astype(str)
    cells[row, 0] = "#DIV/0!"
    (tmp_path / "scan.csv").write_text("\n".join(map(",".join, cells)))
    with pytest.raises(sst.InputError, match="not a matrix of numbers"):
        sst.read(tmp_path / "scan.csv")


@pytest.mark.parametrize("count", [1, 3, 4, 5])
@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_a_short_tiff_stack_is_no_colour_image(tmp_path, count, dtype):
    import tifffile

    stack = np.array([scenes.counts(seed=seed) for seed in range(count)], dtype)
    planes = {"photometric": "rgb", "planarconfig": "separate"} if count in (3, 4) else {}
    tifffile.imwrite(tmp_path / "rf.tif", stack, **planes)
    np.testing.assert_array_equal(sst.read(tmp_path / "rf.tif"), stack.squeeze())


@pytest.mark.parametrize(
    ("stored", "given", "cause"),
    [(">i2", "<i2", "other order"), ("<i2", ">i2", "other order"), ("<i2", "<u2", "sign")],
)
@pytest.mark.parametrize("gain", [0.1, 1, 8])
def test_a_wrong_type_for_a_bare_file_is_noticed(tmp_path, stored, given, cause, gain):
    rf = np.rint(gain * scenes.counts()).astype(stored)
    rf.tofile(tmp_path / "rf.bin")
    np.testing.assert_array_equal(sst.read(tmp_path / "rf.bin", shape=rf.shape, dtype=stored), rf)
    with pytest.raises(sst.InputError, match=cause):
        sst.read(tmp_path / "rf.bin", shape=rf.shape, dtype=given)


def test_a_column_of_depths_is_no_scan_line(tmp_path):
    table = np.c_[3 + 0.0193 * np.arange(len(RF[0])), RF[0]]
    np.savetxt(tmp_path / "rf.csv", table, "%.2f", ",", header="depth_mm,lines", comments="")
    np.testing.assert_array_equal(sst.read(tmp_path / "rf.csv"), RF[0])
