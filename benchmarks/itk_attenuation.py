"""Measure attenuation with itk-ultrasound, for `peers.attenuation`.

This script runs in an environment of its own, which has itk-ultrasound. It reads a .npz file of
scans, and prints for each the median attenuation in the box and the CPU seconds that it took.
"""

import json
import sys
import time

import itk
import numpy as np

FFT_SIZE, STEP, SIDE_LINES = 128, 32, 5
BAND_MHZ, ESTIMATION_DEPTH_MM = (2.0, 3.75), 10.0


def to_image(array, spacing):
    """ITK takes the samples of a line along its first axis, which is NumPy's last."""
    image = itk.image_from_array(np.ascontiguousarray(array.T))
    image.SetSpacing([float(spacing), 1.0])
    return image


def power_spectra(rf, spacing):
    side_lines = to_image(np.full(rf.shape, SIDE_LINES, np.uint8), spacing)
    windows = itk.Spectra1DSupportWindowImageFilter.New(side_lines)
    windows.SetFFT1DSize(FFT_SIZE)
    windows.SetStep(STEP)
    windows.UpdateLargestPossibleRegion()
    image, support = to_image(rf, spacing), windows.GetOutput()
    spectra = itk.Spectra1DImageFilter[type(image), type(support), itk.VectorImage[itk.F, 2]].New()
    spectra.SetInput(image)
    spectra.SetSupportWindowImage(support)
    spectra.UpdateLargestPossibleRegion()
    return itk.array_from_image(spectra.GetOutput())


def attenuation(rf, reference, box, spacing, megahertz):
    """Return the attenuation beyond the phantom's, whose mean spectrum by depth is `reference`."""
    ratio = power_spectra(rf, spacing) / reference
    image = itk.image_from_array(ratio.astype(np.float32), is_vector=True)
    image.SetSpacing([float(spacing) * STEP, 1.0])
    estimator = itk.AttenuationImageFilter[type(image), itk.Image[itk.F, 2]].New()
    estimator.SetInput(image)
    mask = box[::STEP][: ratio.shape[1]].astype(np.uint8)
    estimator.SetInputMaskImage(to_image(mask, spacing * STEP))
    estimator.SetDirection(0)
    estimator.SetSamplingFrequencyMHz(megahertz)
    estimator.SetFrequencyBandStartMHz(BAND_MHZ[0])
    estimator.SetFrequencyBandEndMHz(BAND_MHZ[1])
    estimator.SetFixedEstimationDepthMM(ESTIMATION_DEPTH_MM)
    estimator.SetConsiderNegativeAttenuations(True)
    estimator.Update()
    values = itk.array_from_image(estimator.GetOutput())
    return float(np.median(values[itk.array_from_image(estimator.GetOutputMaskImage()) > 0]))


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    spacing, megahertz = float(given["spacing"]), float(given["megahertz"])
    reference = np.mean([power_spectra(each, spacing) for each in given["phantom"]], axis=(0, 1))
    results = []
    for scan in given["scans"]:
        start = time.process_time()
        value = attenuation(scan, reference, given["box"], spacing, megahertz)
        results.append([value, time.process_time() - start])
    print(json.dumps(results))
