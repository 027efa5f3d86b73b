import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results.study import Outcome
from mle_vs_bayes.studies.execution.checkpoint import Checkpoint


def outcome(value):
    return Outcome(
        [value], [[value, 0.1, -math.inf, 1 / 3]], ["ok"], [[1e-300, 2, 3]], "ok", "身\n"
    )


def write(checkpoint, replicates):
    with checkpoint.appending() as save:
        for replicate in replicates:
            save((0, replicate), [outcome(replicate / 7)])


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.floats(0, 1))
def test_a_file_cut_anywhere_keeps_its_whole_lines_and_can_be_continued(share):
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Checkpoint(Path(folder), "a" * 64)
        write(checkpoint, range(4))
        content = checkpoint.path.read_bytes()
        kept = content[: round(share * len(content))]
        checkpoint.path.write_bytes(kept)
        whole = kept.count(b"}]]")
        write(checkpoint, [9])
        assert checkpoint.read() == {(0, i): [outcome(i / 7)] for i in [*range(whole), 9]}


def test_a_damaged_line_is_not_believed(tmp_path):
    checkpoint = Checkpoint(tmp_path, "a" * 64)
    write(checkpoint, range(2))
    checkpoint.path.write_bytes(checkpoint.path.read_bytes().replace(b"0.1,", b"0.2,", 1))
    assert list(checkpoint.read()) == [(0, 1)]


def test_another_studys_replicates_are_neither_read_nor_lost(tmp_path):
    first, second = Checkpoint(tmp_path, "a" * 64), Checkpoint(tmp_path, "b" * 64)
    write(first, range(2))
    assert (first.has_neighbours(), second.has_neighbours()) == (False, True)
    second.path.write_bytes(first.path.read_bytes())
    assert (len(first.read()), second.read()) == (2, {})


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot keep the replicates"):
        write(Checkpoint(tmp_path / "file", "a" * 64), [0])
