"""Rules as text: `if food is present and food_range in 0..30 then speed 8, turn -4`."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from sane_jax.errors import SaneJaxError, suggest
from sane_jax.protocols.vocabulary import Scale, Vocabulary
from sane_jax.rules.arrays import Intervals, Rules

_RULE = re.compile(
    r"(?i)(?:always|if (?P<conditions>.+?) then) (?P<actions>[^;]+)(?:;(?P<record>.*))?"
)
_CLAUSE = re.compile(r"(?i)(?P<name>\w+)(?: (?:in|is) | ?= ?| )(?P<values>.+)")
_KEYWORDS = ("and", "any", "then")  # the others can't be mistaken for a name
_FORM = "Write: if SENSOR in LOW..HIGH and SENSOR is VALUE then EFFECTOR VALUE, EFFECTOR VALUE"
_TOLERANCE = 0.02  # of a step, since values are written rounded


class _Mistake(Exception):
    """What is wrong with one line."""


def writable(vocabulary: Vocabulary) -> Vocabulary:
    """The vocabulary with its names changed just enough for the language to tell them apart."""

    def renamed(scales: Sequence[Scale]) -> tuple[Scale, ...]:
        names = _distinct((scale.name for scale in scales), r"\W+")
        return tuple(
            scale._replace(name=name, words=_distinct(scale.words, r"[\s,;#=]+|\.\.+|^\.|\.$"))
            for scale, name in zip(scales, names, strict=True)
        )

    return Vocabulary(*map(renamed, vocabulary))


def _distinct(words: Iterable[str], forbidden: str) -> tuple[str, ...]:
    cleaned = [re.sub(forbidden, "_", unicodedata.normalize("NFC", str(word))) for word in words]
    distinct: list[str] = []
    for word in cleaned:
        spelling = f"{word}_" if word.lower() in ("", *_KEYWORDS) else word
        copies = 1
        while spelling in distinct or (spelling != word and spelling in cleaned):
            copies += 1
            spelling = f"{word}_{copies}"
        distinct.append(spelling)
    return tuple(distinct)


def read_rules(path: str | Path, vocabulary: Vocabulary, mean: float = 0.0) -> Rules:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SaneJaxError(f"Can't read the rules in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SaneJaxError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return parse_rules(text, vocabulary, mean, source=str(path))


def parse_rules(
    text: str, vocabulary: Vocabulary, mean: float = 0.0, source: str = "The text"
) -> Rules:
    """One rule for each line. `mean` is for those that don't state their own."""
    rows = []
    for number, line in enumerate(text.split("\n"), start=1):
        if words := unicodedata.normalize("NFC", line).partition("#")[0].split():
            try:
                rows.append(_parse_rule(" ".join(words), vocabulary, mean))
            except _Mistake as mistake:
                problem = f"{source}, line {number}: {mistake}\n    {line.strip()[:200]}"
                raise SaneJaxError(problem) from None
    if not rows:
        raise SaneJaxError(f"{source} holds no rules. {_FORM}")
    intervals, means, variances = zip(*rows, strict=True)
    zeros = np.zeros(len(rows), np.int32)
    low, span = np.array(intervals, np.int32).transpose(2, 0, 1)
    statistics = np.array([means, variances], np.float32)
    return Rules(Intervals(low, span), zeros == 0, *statistics, zeros, zeros, zeros != 0)  # type: ignore[arg-type, call-arg]


def format_rules(rules: Rules, vocabulary: Vocabulary) -> list[str]:
    """A line for each rule in use, from which `parse_rules` gets back the very same rule."""
    lows, spans = map(np.asarray, rules.intervals)
    means, variances = np.asarray(rules.mean), np.asarray(rules.variance)
    lines = []
    for rule in np.flatnonzero(rules.in_use):
        conditions, actions = [], []
        for place, scale in enumerate(vocabulary.scales):
            span = spans[rule, place]
            values = _spell(scale, lows[rule, place], span)
            if place >= len(vocabulary.sensors):
                actions.append(f"{scale.name} {values}")
            elif span < scale.levels - 1:
                conditions.append(f"{scale.name} {'in' if span else 'is'} {values}")
        head = f"if {' and '.join(conditions)} then" if conditions else "always"
        record = f"mean {means[rule]!s}, variance {variances[rule]!s}"
        lines.append(f"{head} {', '.join(actions)}; {record}")
    return lines


def _spell(scale: Scale, low: int, span: int) -> str:
    ends = [low, (low + span) % scale.levels] if span else [low]
    return "..".join(map(scale.spell, ends))


def _parse_rule(
    line: str, vocabulary: Vocabulary, mean: float
) -> tuple[list[tuple[int, int]], float, float]:
    rule = _RULE.fullmatch(line)
    if rule is None:
        raise _Mistake(f"This is not a rule. {_FORM}")
    sensors, effectors = ([scale.name for scale in scales] for scales in vocabulary)
    conditions = _clauses(rule["conditions"], sensors, "a sensor")
    actions = _clauses(rule["actions"], effectors, "an effector")
    for name in effectors:
        if name not in actions:
            raise _Mistake(f"The rule gives no {name}. Add a value, or `{name} any` to draw one.")
    written = [conditions.get(name, "any") for name in sensors] + [actions[n] for n in effectors]
    intervals = list(map(_interval, vocabulary.scales, written))
    record = _clauses(rule["record"], ["mean", "variance"], "a statistic")
    variance = _number("variance", record.get("variance", "0"))
    if variance < 0:
        raise _Mistake("variance can't be negative.")
    return intervals, _number("mean", record.get("mean", str(mean))), variance


def _clauses(text: str | None, names: list[str], kind: str) -> dict[str, str]:
    clauses: dict[str, str] = {}
    for part in re.split(r"(?i),|(?<!\S)and(?!\S)", text) if text and text.strip() else ():
        clause = _CLAUSE.fullmatch(part.strip())
        if clause is None:
            raise _Mistake(f"Expected {kind} and its value, not {part.strip()!r}. {_FORM}")
        name = _find(clause["name"], names)
        if name is None:
            advice = suggest(clause["name"], names)
            raise _Mistake(f"{clause['name']} is not {kind} of this task. {advice}")
        if name in clauses:
            raise _Mistake(f"{name} appears twice. Keep one.")
        clauses[name] = clause["values"]
    return clauses


def _find(word: str, known: Sequence[str]) -> str | None:
    """Letter case counts only between names that differ in nothing else."""
    if word in known:
        return word
    alike = [each for each in known if each.casefold() == word.casefold()]
    if len(alike) > 1:
        raise _Mistake(f"{word} could be {' or '.join(alike)}. Write it as the task does.")
    return alike[0] if alike else None


def _interval(scale: Scale, values: str) -> tuple[int, int]:
    """The low level and the span of the scale's values that lie within those written."""
    if values.lower() == "any":
        return 0, scale.levels - 1
    if "..." in values or values.count("..") > 1:
        raise _Mistake(f"Write a range of {scale.name} as LOW..HIGH, not {values}.")
    ends = [_position(scale, end.strip()) for end in values.split("..")]
    low, high = math.ceil(ends[0] - _TOLERANCE), math.floor(ends[-1] + _TOLERANCE)
    if ends[0] > ends[-1]:
        if not scale.cyclic:
            raise _Mistake(f"{scale.name} {values} runs backwards. Put the lower value first.")
        high += scale.levels
    if low > high:
        raise _Mistake(f"{scale.name} is never {values}. {_describe(scale)}")
    span = high - low
    return (0, scale.levels - 1) if span >= scale.levels - 1 else (low, span)


def _position(scale: Scale, value: str) -> float:
    if word := _find(value, scale.words):
        return scale.words.index(word)
    if not scale.words:
        position = (_number(scale.name, value) - scale.first) / scale.step
        if -_TOLERANCE <= position <= scale.levels - 1 + _TOLERANCE:
            return position
    raise _Mistake(f"{scale.name} is never {value}. {_describe(scale)}")


def _number(name: str, text: str) -> float:
    try:
        number = float(re.sub(r"^([-+]) ", r"\1", text.replace("\N{MINUS SIGN}", "-")))
    except ValueError:
        number = math.nan
    if not abs(number) <= float(np.finfo(np.float32).max):
        raise _Mistake(f"{name} needs a number, not {text!r}.")
    return number


def _describe(scale: Scale) -> str:
    values = [scale.spell(level) for level in range(scale.levels)]
    return f"Its values are {', '.join(values)}."
