"""What runs in the learner process."""

from collections.abc import Iterator

from cbir_core.learning.training import Finding, Lesson, learn


def findings(lesson: Lesson) -> Iterator[Finding]:
    yield learn(lesson)
