import numpy
import pytest

import specklestat

# This module imports PyTorch, which is optional. It has no examples.
collect_ignore = ["src/specklestat/lesions/training_network.py"]


@pytest.fixture(autouse=True)
def names_of_docstring_examples(doctest_namespace, request, monkeypatch):
    doctest_namespace.update(np=numpy, sst=specklestat)
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
