"""Finished replicates on disk, a line each, so that a stopped study can carry on.

The file is named after the study's fingerprint. A changed study therefore starts a file of its
own, and a mistyped option can neither mix with hours of work nor destroy them.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results.study import Outcome, Task
from mle_vs_bayes.studies.fingerprint import digest

_PATTERN = ".mle-vs-bayes-replicates-{}"


class Checkpoint:
    """The replicates of one study in a folder."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        self.path = folder / _PATTERN.format(fingerprint[:16])

    def has_neighbours(self) -> bool:
        """Does the folder hold the replicates of some other study?"""
        return any(path != self.path for path in self.path.parent.glob(_PATTERN.format("*")))

    def read(self) -> dict[Task, Sequence[Outcome]]:
        """Return the replicates saved so far. A line cut short or damaged is simply run again."""
        saved: dict[Task, Sequence[Outcome]] = {}
        if not self.path.is_file():
            return saved
        with self._explained(), self.path.open(encoding="ascii", errors="replace") as lines:
            for line in lines:
                checksum, _, text = line.strip().partition(" ")
                if checksum == self._checksum(text):
                    (stage, replicate), outcomes = json.loads(text)
                    saved[stage, replicate] = [Outcome(**fields) for fields in outcomes]
        return saved

    @contextmanager
    def appending(self) -> Iterator[Callable[[Task, Sequence[Outcome]], None]]:
        """Yield a function that saves one replicate at once."""
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = self.path.open("ab", buffering=0)

        def save(task: Task, outcomes: Sequence[Outcome]) -> None:
            text = json.dumps([task, [asdict(outcome) for outcome in outcomes]])
            with self._explained():
                # The line break comes first, to end whatever a crash left unfinished.
                file.write(f"\n{self._checksum(text)} {text}".encode())

        with file:
            yield save

    def _checksum(self, text: str) -> str:
        return digest([self._fingerprint, text])[:12]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot keep the replicates in {self.path.parent}: {error.strerror or error}."
            ) from error
