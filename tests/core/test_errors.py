import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specklestat.core.errors import InputError, as_flags, offer_flags, spell_options


@pytest.mark.parametrize(
    ("parts", "shown"),
    [
        (["No rate.", "Give `fs=`.", "Give `tgc=none`."], "No rate. Give --fs."),
        (["No echo.", "To map it anyway, give `exclude=False`."], "No echo."),
        (["Too few.", "Check the mask.", "Give `cell=` in samples."], "Too few. Check the mask."),
        (["Too few.", "Give `cell=`.", "Give `fs=40`."], "Too few. Give --fs 40."),
        (["`n_parts=` is 1 or more, or 'bic'; got 0."], "n parts is 1 or more, or 'bic'; got 0."),
        (
            ["It is there.", "Move it.", "Give `overwrite=True`."],
            "It is there. Move it. Or give --overwrite.",
        ),
    ],
)
def test_fixes_name_only_the_commands_own_flags(parts, shown):
    with offer_flags({"--fs", "--overwrite"}):
        assert as_flags(InputError(*parts)) == shown


def test_outside_a_command_every_option_is_a_flag():
    assert as_flags("Give `exclude=False`, or `a_b=2`.") == "Give --no-exclude, or --a-b 2."


@given(st.text("`=a. "))
def test_spelling_options_as_python_does_changes_no_text(text):
    assert spell_options(text, lambda option: f"`{option.name}={option.value}`") == text


def test_an_error_reaches_another_process_whole():
    error = pickle.loads(pickle.dumps(InputError("No rate.", "Give `fs=`.")))
    assert (error.cause, error.fixes) == ("No rate.", ("Give `fs=`.",))
