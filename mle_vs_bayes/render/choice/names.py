"""What a report calls each model: its name if all are single words, and otherwise its number."""

from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.results.choice import Candidate, ChoiceFindings


def called(findings: ChoiceFindings, model: Candidate) -> str:
    """For running text."""
    number = _number(findings, model)
    return f"model {number}" if number else name(model.name)


def in_full(findings: ChoiceFindings, model: Candidate) -> str:
    """For the headline."""
    return called(findings, model) + (f" ({name(model.name)})" if _number(findings, model) else "")


def listed(findings: ChoiceFindings, model: Candidate) -> str:
    """For a table or a figure."""
    number = _number(findings, model)
    return f"{number}. {model.name}" if number else model.name


def _number(findings: ChoiceFindings, model: Candidate) -> int:
    names = [other.name for other in findings.models]
    return names.index(model.name) + 1 if any(" " in text for text in names) else 0
