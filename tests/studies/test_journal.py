import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.studies.journal import Journal
from mle_vs_bayes.studies.records import Outcome


def outcome(value):
    return Outcome(
        [value], [[value, 0.1, -math.inf, 1 / 3]], ["ok"], [[1e-300, 2, 3]], "ok", "身\n"
    )


def write(journal, replicates):
    with journal.appending() as save:
        for replicate in replicates:
            save((0, replicate), [outcome(replicate / 7)])


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.floats(0, 1))
def test_a_file_cut_anywhere_keeps_its_whole_lines_and_can_be_continued(share):
    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(Path(folder), "a" * 64)
        write(journal, range(4))
        content = journal.path.read_bytes()
        kept = content[: round(share * len(content))]
        journal.path.write_bytes(kept)
        whole = kept.count(b"}]]")
        write(journal, [9])
        assert journal.read() == {(0, i): [outcome(i / 7)] for i in [*range(whole), 9]}


def test_a_damaged_line_is_not_believed(tmp_path):
    journal = Journal(tmp_path, "a" * 64)
    write(journal, range(2))
    journal.path.write_bytes(journal.path.read_bytes().replace(b"0.1,", b"0.2,", 1))
    assert list(journal.read()) == [(0, 1)]


def test_another_studys_replicates_are_neither_read_nor_lost(tmp_path):
    first, second = Journal(tmp_path, "a" * 64), Journal(tmp_path, "b" * 64)
    write(first, range(2))
    assert (first.has_neighbours(), second.has_neighbours()) == (False, True)
    second.path.write_bytes(first.path.read_bytes())
    assert (len(first.read()), second.read()) == (2, {})


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot keep the replicates"):
        write(Journal(tmp_path / "file", "a" * 64), [0])
