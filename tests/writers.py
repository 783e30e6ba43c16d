"""Small files in every format, each holding the same two frames of RF or of IQ."""

import io
import struct
import tarfile

import h5py
import numpy as np
import pydicom
import pytest
import scenes
import SimpleITK as sitk
from scipy.io import savemat

import specklestat as sst
from specklestat.simulate import backscatter

SHAPE = (256, 40)
RF = np.array([scenes.counts(SHAPE, seed) for seed in (0, 1)])
IQ = np.rint([900 * backscatter(np.full(SHAPE, 15), 1, (5, 2), rng=s) for s in (0, 1)]).astype("c8")
GREY = (
    np.clip(255 + 255 / 60 * 20 * np.log10(np.abs(IQ) / 4000 + 1e-9), 0, 255).round().astype("u1")
)
BY_LINE, PAIRS = RF.swapaxes(1, 2), np.stack([IQ.real, IQ.imag], -1).astype("<i2")

SIDECAR = """frames: 2
frame rate: 11 Hz
iso time/date: 2031-04-05T06:07:08
probe: {{version: L7, elements: 192, pitch: 200 um}}
tgc: {{ 0.00mm, 20.00dB }}{{ 40.00mm, 60.00dB }}
size: {{samples per line: {samples}, number of lines: {lines}, sample size: {width} bytes}}
type: RF
sampling rate: {fs} MHz
delay samples: {delay}
lines:
"""


def sidecar(width, elements=range(50, 90), samples=256, fs=20, delay=100):
    lines = "".join(f"  - {{rx element: {e},tx element: 1,angle: 0 \u00b0}}\n" for e in elements)
    return (
        SIDECAR.format(samples=samples, lines=len(elements), width=width, fs=fs, delay=delay)
        + lines
    )


def clarius_raw(frames, width, code=None):
    body = b"".join(struct.pack("<Q", 7 + n) + frame.tobytes() for n, frame in enumerate(frames))
    return (
        struct.pack(
            "<5I", {4: 0, 1: 1, 2: 2}[width] if code is None else code, *frames.shape[:3], width
        )
        + body
    )


def lzop(data):
    lzo = pytest.importorskip("lzallright", exc_type=ImportError)  # It does not load under Wine 8.
    header = b"\x89LZO\x00\r\n\x1a\n" + struct.pack(
        ">3H2B4IB", 0x1030, 0x2080, 0x940, 1, 5, 0x03000000, 0, 0, 0, 0
    )
    blocks = [data[at : at + 9000] for at in range(0, len(data), 9000)]
    packed = [min(lzo.LZOCompressor().compress(block), block, key=len) for block in blocks]
    body = b"".join(
        struct.pack(">2I", len(b), len(p)) + p for b, p in zip(blocks, packed, strict=True)
    )
    return header + bytes(4) + body + bytes(4)


def tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def clarius_tar(path):
    members = {
        "2031-04-05_rf.raw.lzo": lzop(clarius_raw(BY_LINE, 2)),
        "2031-04-05_rf.yml": sidecar(2).encode(),
        "2031-04-05_env.raw.lzo": lzop(clarius_raw(np.zeros((2, 192, 120), "u1"), 1)),
        "2031-04-05_env.yml": sidecar(1, range(192), samples=120, fs=5, delay=0).encode(),
        "2031-04-05_env.tgc.yml": b"frames: 1\ntimestamp: 8 { 0.00mm, 5.00dB }{ 40.00mm, 5.00dB }",
    }
    tar(path, members)


def clarius_iq(path):
    path.write_bytes(clarius_raw(PAIRS.swapaxes(1, 2), 4))
    (path.parent / "Renamed.YAML").write_text(sidecar(4), encoding="utf-8")


def ultrasonix(path, tag=b"", code=16):
    header = np.zeros(19, "<i4")
    header[:5], header[13:18] = (code, 2, 40, 256, 16), (10, 5e6, 2e7, 30, 128)
    path.write_bytes(header.tobytes() + b"".join(tag + frame.tobytes() for frame in BY_LINE))


def itk(path, values=BY_LINE, compress=False, **fields):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((1, 1, 1) if fields else (0.0385, 0.3, 1))
    for key, value in fields.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path, compress)


def plus(values, layout, orientation):
    return lambda path: itk(
        path, values, UltrasoundImageType=layout, UltrasoundImageOrientation=orientation
    )


def hdf5(path, arrays, classes=(), **options):
    with h5py.File(path, "w", **options) as file:
        for name, values in arrays.items():
            file[name] = values
        for name, value in dict(classes).items():
            file[name].attrs["class"] = value


def matlab_73(path):
    values = IQ.swapaxes(1, 2).copy().view([("real", "f4"), ("imag", "f4")])
    hdf5(path, {"capture/iq": values, "capture/fs": [[2e7]]}, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def cell(*entries):
    values = np.empty(len(entries), object)
    for at, entry in enumerate(entries):
        values[at] = entry
    return values


def verasonics(path):
    buffer = np.moveaxis(IQ, 0, -1)[:, :, None, None]
    workspace = {
        "IData": cell(buffer.real),
        "QData": cell(buffer.imag),
        "ImgDataP": cell(np.abs(buffer)),
    }
    workspace |= {
        "PData": {"PDelta": [1, 0, 0.5], "Origin": [0, 0, 10]},
        "Trans": {"frequency": 7.7},
    }
    savemat(path, workspace | {"RcvData": cell(RF[0])})


def uff(path):
    import pyuff_ustb

    scan = pyuff_ustb.LinearScan(x_axis=np.arange(40) * 3e-4, z_axis=np.arange(256) * 1e-4)
    data = IQ.swapaxes(1, 2).reshape(2, 1, 1, -1).T
    image = pyuff_ustb.BeamformedData(scan=scan, data=data)
    image.write(str(path), "my_image", ignore_missing_compulsory_fields=True)


def dicom(path, box=40, pixels=(GREY, "MONOCHROME2", 8), **more):
    data = pydicom.Dataset()
    data.SOPClassUID, data.Modality = pydicom.uid.UltrasoundMultiFrameImageStorage, "US"
    data.PatientName, data.PatientID, data.StudyDate = "Secret^Name", "SecretID", "20310405"
    data.set_pixel_data(*pixels)
    region = pydicom.Dataset()
    region.RegionSpatialFormat, region.RegionLocationMaxX1, region.RegionLocationMaxY1 = 1, box, 255
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX, region.PhysicalDeltaY = 0.03, 0.01
    data.SequenceOfUltrasoundRegions = [region]
    data.update(more)
    data.save_as(path, enforce_file_format=True)


def text(delimiter, decimal=".", head="", encoding="utf-8"):
    rows = [delimiter.join(f"{v:.1f}".replace(".", decimal) for v in row) for row in RF[0]]
    return lambda path: path.write_bytes((head + "\r\n".join(rows)).encode(encoding))


def own(path):
    scan = sst.as_scan(RF, kind="rf", fs=2e7)
    sst.save(
        scan.to_dataset(name="scan", promote_attrs=True).assign_attrs(specklestat_version="0"), path
    )


LAST = np.moveaxis(RF, 0, -1)
INTERLEAVED = PAIRS.swapaxes(1, 2).reshape(2, 40, 512)
ALTERNATING = PAIRS.transpose(0, 2, 3, 1).reshape(2, 80, 256)
ITK = {"sample_spacing": 0.0385, "pitch": 0.3}
# Each file's writer, the values that it must give, and facts that it must state.
FILES = {
    "v4.mat": (lambda p: savemat(p, {"b_data0": RF[0]}, format="4"), RF[0], {}),
    "v5.mat": (lambda p: savemat(p, {"rf": LAST, "fs": 20, "note": "text"}), RF, {"fs": 2e7}),
    "v7.MAT": (
        lambda p: savemat(p, {"s": {"rf": RF[0].T, "c": 1480}}, do_compression=True),
        RF[0],
        {"sound_speed": 1480},
    ),
    "v73.mat": (matlab_73, IQ, {"fs": 2e7}),
    "beside_pictures.mat": (
        lambda p: savemat(
            p, {"echo": GREY[0] * 1.0, "iq": IQ[0], "db": 20 * np.log10(abs(IQ[0]) + 1)}
        ),
        IQ[0],
        {},
    ),
    "i_and_q.mat": (lambda p: savemat(p, {"I": IQ[0].real, "Q": IQ[0].imag}), IQ[0], {}),
    "verasonics.mat": (verasonics, IQ, {"sample_spacing": 0.1, "pitch": 0.2, "start_depth": 2}),
    "frames first \u00e9.npy": (lambda p: np.save(p, RF), RF, {}),
    "frames_last.npy": (lambda p: np.save(p, np.asfortranarray(LAST)), RF, {}),
    "by_line.npy": (lambda p: np.save(p, BY_LINE[:, None].astype(">f4")), RF, {}),
    "unsigned.npy": (
        lambda p: np.save(p, (RF[0] // 4 + 2048).astype("u2")),
        RF[0] // 4 + 2048,
        {"kind": "rf"},
    ),
    "pairs.npy": (lambda p: np.save(p, PAIRS), IQ, {}),
    "envelope.npy": (lambda p: np.save(p, np.abs(IQ[0]).T), np.abs(IQ[0]), {"kind": "envelope"}),
    "archive.npz": (
        lambda p: np.savez_compressed(p, rf=RF, fs=2e7, pitch=3e-4),
        RF,
        {"fs": 2e7, "pitch": 0.3},
    ),
    "plain.mha": (itk, RF, ITK),
    "packed.mha": (lambda p: itk(p, compress=True), RF, ITK),
    "detached.mhd": (itk, RF, ITK),
    "packed.nrrd": (lambda p: itk(p, compress=True), RF, ITK),
    "plain.nii": (itk, RF, ITK),
    "packed.nii.gz": (itk, RF, ITK),
    "real.igs.mha": (plus(BY_LINE[:, ::-1, ::-1], "RF_REAL", "NU"), RF, {}),
    "interleaved.igs.mha": (plus(INTERLEAVED, "RF_IQ_LINE", "FM"), IQ, {}),
    "alternating.igs.nrrd": (plus(ALTERNATING[..., ::-1], "RF_I_LINE_Q_LINE", "NM"), IQ, {}),
    "grey.igs.mha": (plus(GREY[:, ::-1], "BRIGHTNESS", "MNA"), GREY, {"kind": "bmode"}),
    "sonix.rf": (ultrasonix, RF, {"fs": 2e7, "geometry": "convex", "pitch": 0.468}),
    "tagged.RF": (lambda p: ultrasonix(p, b"tag!"), RF, {}),
    "capture.tar": (clarius_tar, RF, {"fs": 2e7, "pitch": 0.2, "start_depth": 3.85}),
    "named_rf.raw": (clarius_iq, IQ, {"fs": 2e7, "kind": "iq"}),
    "lone.raw.lzo": (lambda p: p.write_bytes(lzop(clarius_raw(BY_LINE, 2))), RF, {}),
    "any.h5": (lambda p: hdf5(p, {"a/b/echo": RF, "a/sampling_frequency": 2e7}), RF, {"fs": 2e7}),
    "zea.hdf5": (
        lambda p: hdf5(
            p,
            {
                "tracks/track_0/data/beamformed_data/values": PAIRS,
                "tracks/track_0/data/raw_data": RF,
            },
        ),
        IQ,
        {},
    ),
    "ustb.uff": (uff, IQ, {"sample_spacing": 0.1, "pitch": 0.3}),
    "own.nc": (own, RF, {"fs": 2e7}),
    "cine": (dicom, GREY, {"kind": "bmode", "sample_spacing": 0.1, "pitch": 0.3}),
    "picture.png": (
        lambda p: sitk.WriteImage(sitk.GetImageFromArray(GREY[0]), p),
        GREY[0],
        {"kind": "bmode"},
    ),
    "pages.tif": (
        lambda p: sitk.WriteImage(sitk.GetImageFromArray(GREY), p),
        GREY,
        {"kind": "bmode"},
    ),
    "commas.csv": (text(",", head="\ufeff"), RF[0], {}),
    "german.csv": (text(";", ",", "Messung f\u00fcr 7;;\r\n", "cp1252"), RF[0], {}),
    "unicode.txt": (text("\t", encoding="utf-16"), RF[0], {}),
    "spaces.txt": (text("  ", head="# RF\n"), RF[0], {}),
}
