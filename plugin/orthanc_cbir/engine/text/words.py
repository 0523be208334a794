"""Finds and ranks studies by what their texts affirm, doubt or deny. Part of the text index.

Each term is stored behind a letter that says how it was meant, so that a search never reads past
the many denials of a finding. No query reads more than the newest `MOST_MATCHES` of its studies,
which rules out FTS5's BM25: that counts all the studies that have a word.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from cbir_core.text.reading import Clause, Lexicon, Reading, read
from cbir_core.text.words import spaced, words
from orthanc_cbir.engine.database import Database

SCHEMA = """
CREATE VIRTUAL TABLE terms USING fts5 (said, spellings, columnsize = 0, tokenize = 'ascii');
CREATE TABLE spellings (word TEXT PRIMARY KEY, studies INTEGER NOT NULL) WITHOUT ROWID
"""
MOST_MATCHES = 20_000
_SCORED_IN_FULL = 1000
_USUAL_LENGTH = 500
"""Of a study's terms, in characters."""
_SHORTEST_SPELLING, _LONG_SPELLING, _LONGEST_SPELLING = 4, 8, 32

_LABEL, _AFFIRMED, _DOUBTED, _DESCRIPTION, _DENIED, _SPELLING = "l", "a", "d", "e", "n", "s"
_STRENGTHS = {_LABEL: 1.0, _AFFIRMED: 0.8, _DOUBTED: 0.4, _DESCRIPTION: 0.3}
_SURE, _ANY = _STRENGTHS[_AFFIRMED], _STRENGTHS[_DESCRIPTION]
_SOME, _REPEATED = 0.45, 0.02
"""The most that a study scores with only some clauses, and gains by repeats."""
_NEXT_TEXT = " 1 "

Rows = NDArray[np.int64]
Scores = NDArray[np.float64]


@dataclass(frozen=True)
class StudyWords:
    """One study's masked texts, as they are stored for searching."""

    terms: str = ""
    spellings: str = ""
    """Its words as they were written, from which a misspelt one is corrected."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    """Of each text, so that none is read twice. They are not stored here."""

    @classmethod
    def read(
        cls,
        lexicon: Lexicon,
        texts: Sequence[str],
        labels: Sequence[str] = (),
        descriptions: Sequence[str] = (),
    ) -> "StudyWords":
        parts, readings = [], {}
        for kind, group in (_AFFIRMED, texts), (_LABEL, labels), (_DESCRIPTION, descriptions):
            for text in filter(None, group):
                said = readings[text] = read(text, lexicon)
                meant = (kind, said.affirmed), (_DOUBTED, said.doubted), (_DENIED, said.denied)
                parts.append(
                    " 0 ".join(_marked(how, terms.split()) for how, terms in meant if terms)
                )
        spellings = (
            word
            for word in set(words(" ".join([*texts, *labels, *descriptions])))
            if _SHORTEST_SPELLING <= len(word) <= _LONGEST_SPELLING
            if word.isalpha() and spaced(word) == word
        )
        # No phrase runs across a 0 or a 1.
        return cls(f" {_NEXT_TEXT.join(parts)} ", _marked(_SPELLING, sorted(spellings)), readings)


class WordIndex:
    """Knows a study by its row in `rows`, and gives out its number in the image index."""

    def __init__(self, database: Database) -> None:
        self._database, self._query = database, database.query

    def add(self, row: int, study: StudyWords) -> None:
        statement = "INSERT INTO terms (rowid, said, spellings) VALUES (?, ?, ?)"
        self._query(statement, row, study.terms, study.spellings)
        self._query(
            "INSERT INTO spellings SELECT substr(value, 2), 1 FROM json_each(?) WHERE true"
            " ON CONFLICT DO UPDATE SET studies = studies + 1",
            json.dumps(study.spellings.split()),
        )

    def remove(self, row: int) -> None:
        for (spellings,) in self._query("SELECT spellings FROM terms WHERE rowid = ?", row):
            theirs = "word IN (SELECT substr(value, 2) FROM json_each(?))"
            listed = json.dumps(spellings.split())
            self._query(f"DELETE FROM spellings WHERE studies = 1 AND {theirs}", listed)
            self._query(f"UPDATE spellings SET studies = studies - 1 WHERE {theirs}", listed)
        self._query("DELETE FROM terms WHERE rowid = ?", row)

    def matching(self, clauses: Sequence[Clause]) -> dict[int, float]:
        """The score of each study that meets any clause, best first and then latest first."""
        clauses = list(dict.fromkeys(clauses))
        if not clauses:
            return {}
        with self._database.snapshot():
            found, weights = self._candidates(clauses)
            rows, scores = _best(found)
            exact = self._scored(rows[:_SCORED_IN_FULL], clauses, weights)
            rows, scores = _best([exact, (rows, scores)])
            statement = (
                "SELECT group_concat(row || ',' || number) FROM rows"
                " WHERE row IN (SELECT value FROM json_each(?))"
            )
            pairs = _integers(self._query(statement, json.dumps(np.sort(rows).tolist())))
        stored, numbers = pairs.reshape(-1, 2).T
        order = np.argsort(stored)
        numbers = numbers[order[np.searchsorted(stored, rows, sorter=order)]].view(np.uint64)
        return dict(zip(numbers.tolist(), scores.tolist(), strict=True))

    def best_text(self, number: int, clauses: Sequence[Clause], count: int) -> int:
        """Return the place of the text that meets the clauses best, among a study's first texts."""
        statement = "SELECT said FROM terms WHERE rowid = (SELECT row FROM rows WHERE number = ?)"
        stored = "".join(said for (said,) in self._query(statement, number))
        texts = [f" {terms} " for terms in stored.split(_NEXT_TEXT)[:count]]
        return int(_strengths(texts, clauses)[0].sum(axis=1).argmax())

    def spellings_near(self, word: str) -> list[str]:
        """The written words that begin as this one does and differ little, the nearest first."""
        edits = 2 if len(word) >= _LONG_SPELLING else 1
        rows = self._query(
            "SELECT word FROM spellings WHERE word BETWEEN ? AND ?"
            " AND length(word) BETWEEN ? AND ?",
            *(word[0], f"{word[0]}\U0010ffff", len(word) - edits, len(word) + edits),
        )
        distances = ((OSA.distance(word, near), near) for (near,) in rows)
        return [near for distance, near in sorted(distances) if distance <= edits]

    def spelling(self, word: str, most: int) -> list[str]:
        """Orthanc's identifiers of the latest studies in which a word is written just so."""
        return self._studies(_phrase(_SPELLING, [word]), most)

    def mentioning(self, term: str, most: int) -> list[str]:
        """The same for those that have a term, however it is meant."""
        return self._studies(" OR ".join(_phrase(k, [term]) for k in (*_STRENGTHS, _DENIED)), most)

    def _studies(self, expression: str, most: int) -> list[str]:
        statement = (
            "SELECT id FROM (SELECT rowid AS row FROM terms WHERE terms MATCH ?"
            " ORDER BY rowid DESC LIMIT ?) JOIN rows USING (row) JOIN entries USING (number)"
        )
        return [study for (study,) in self._query(statement, expression, most)]

    def _candidates(self, clauses: Sequence[Clause]) -> tuple[list[tuple[Rows, Scores]], Scores]:
        """Matching rows with the least that each can score, and the weight of each clause."""
        found, weights = [], np.ones(len(clauses))
        for least in _STRENGTHS[_LABEL], _SURE, _ANY:
            if all(each := [_expression(clause, least) for clause in clauses]):
                rows = self._rows(" AND ".join(each))
                score = _score(np.full((1, len(clauses)), least), weights)
                found.append((rows, np.repeat(score, len(rows))))
                if len(rows) == MOST_MATCHES:
                    return found, weights
        if len(clauses) == 1:
            return found, weights
        [(latest,)] = self._query("SELECT coalesce(max(row), 0) FROM rows")
        parts, gains = [], []
        for place, clause in enumerate(clauses):
            sure, weak = (self._rows(_expression(clause, s)) for s in (_SURE, _ANY))
            # Of a common word only the latest rows are known, which tell how common it is.
            span = latest - weak.min() + 1 if len(weak) == MOST_MATCHES else latest
            weights[place] = np.log(2 + span / (len(weak) + 1))
            parts += [sure, weak]
            gains += [weights[place] * (_SURE - _ANY), weights[place] * _ANY]
        rows, places = np.unique(np.concatenate(parts), return_inverse=True)
        totals = np.bincount(places, np.repeat(gains, list(map(len, parts))))
        return [*found, (rows, _SOME * totals / weights.sum())], weights

    def _scored(
        self, rows: Rows, clauses: Sequence[Clause], weights: Scores
    ) -> tuple[Rows, Scores]:
        """The scores of these rows from their terms. Repeats and brevity gain a little."""
        statement = "SELECT rowid, said FROM terms WHERE rowid IN (SELECT value FROM json_each(?))"
        stored = self._query(statement, json.dumps(rows.tolist()))
        strengths, mentions = _strengths([terms for _, terms in stored], clauses)
        lengths = np.array([len(terms) for _, terms in stored]) / _USUAL_LENGTH
        repeated = (mentions / (mentions + 0.75 + 0.25 * lengths[:, None])).mean(axis=1)
        rows = np.array([row for row, _ in stored], np.int64)
        return rows, _score(strengths, weights) + _REPEATED * repeated

    def _rows(self, expression: str) -> Rows:
        latest = "SELECT rowid FROM terms WHERE terms MATCH ? ORDER BY rowid DESC LIMIT ?"
        statement = f"SELECT group_concat(rowid) FROM ({latest})"
        return _integers(self._query(statement, expression, MOST_MATCHES))


def _strengths(texts: Sequence[str], clauses: Sequence[Clause]) -> tuple[Scores, Scores]:
    """Return two tables of (texts, clauses): the strongest mention, and the sum of all mentions."""
    strengths, mentions = np.zeros((2, len(texts), len(clauses)))
    for place, clause in enumerate(clauses):
        for kind, strength in _kinds(clause).items():
            phrase = f" {_marked(kind, clause.terms)} "
            counts = np.array([terms.count(phrase) for terms in texts])
            strengths[:, place] = np.maximum(strengths[:, place], strength * (counts > 0))
            mentions[:, place] += strength * counts
    return strengths, mentions


def _score(strengths: Scores, weights: Scores) -> Scores:
    """From a table of (studies, clauses): all affirmed come first, then all met, then the rest."""
    weakest = strengths.min(axis=1)
    whole = 0.5 + 0.25 * (weakest >= _SURE) + 0.23 * strengths.mean(axis=1)
    scores: Scores = np.where(weakest > 0, whole, _SOME * strengths @ weights / weights.sum())
    return scores


def _best(found: Iterable[tuple[Rows, Scores]]) -> tuple[Rows, Scores]:
    """The best rows in order, each with the highest score that it was given."""
    rows, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.lexsort((-rows, -scores))
    firsts = order[np.sort(np.unique(rows[order], return_index=True)[1])[:MOST_MATCHES]]
    return rows[firsts], scores[firsts]


def _kinds(clause: Clause) -> dict[str, float]:
    """The kinds of mention that meet a clause, each with its strength."""
    return {_DENIED: _SURE} if clause.denied else _STRENGTHS


def _expression(clause: Clause, least: float) -> str:
    """FTS5's query for the mentions that meet a clause so strongly. Empty if none can."""
    kinds = [kind for kind, strength in _kinds(clause).items() if strength >= least]
    return f"({' OR '.join(_phrase(kind, clause.terms) for kind in kinds)})" if kinds else ""


def _phrase(kind: str, terms: Iterable[str]) -> str:
    """Quoted, so that nothing typed can be query syntax."""
    return '"{}"'.format(_marked(kind, terms).replace('"', '""'))


def _marked(kind: str, terms: Iterable[str]) -> str:
    return " ".join([kind + term for term in terms])


def _integers(concatenated: list[Any]) -> Rows:
    """Parse what `group_concat` gave, which is several times as quick as fetching rows."""
    return np.fromstring(concatenated[0][0] or "", np.int64, sep=",")
