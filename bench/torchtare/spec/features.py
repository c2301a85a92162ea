"""Works out what a feature's name stands for: a class, a declaration, or another feature with arguments."""

from dataclasses import dataclass, replace
from typing import Any

from torchtare import redaction
from torchtare.errors import suggest
from torchtare.model.jobs import Combination, Declaration, FeatureSignature, FeatureSource, Member, Reference
from torchtare.model.plan import spell
from torchtare.spec import catalogue, declarations, signatures
from torchtare.spec.document import Mapping, Node
from torchtare.spec.problems import Place
from torchtare.spec.schema import Use


@dataclass(frozen=True)
class Named:
    name: str | None
    source: FeatureSource | None
    states: tuple[str, ...]
    definition: str = ""
    """The YAML that declares or configures it."""


Own = dict[str, Named | None]
"""The features that a suite defines. A faulty one maps to None, so that its uses do not report the fault again."""


class Features:
    def __init__(self, known: signatures.Signatures) -> None:
        self._signatures = known
        self._installed = catalogue.installed()
        self.summaries = {name: each.summary for name, each in catalogue.BUILTIN.items()}
        self.summaries |= {name: f"{points[0].value}, installed" for name, points in self._installed.items()}

    def define(self, suite: Place, entries: dict[str, Node]) -> Own:
        written = suite.node.get("features") if isinstance(suite.node, dict) else None  # type: ignore[call-overload]
        own: Own = {}
        for name, node in entries.items():
            try:
                own[name] = self._entry(name, suite.inside(node), own)
            except ValueError as error:
                own[name] = None
                suite.complain(str(error), "features", name)
            self.summaries[name] = node if isinstance(node, str) else "declared in the suite"
        return dict.fromkeys(written if isinstance(written, dict) else ()) | own

    def find(self, name: str, own: Own, place: Place) -> Named | None:
        """Looks the name up in the suite, then among built-in and installed features. Raises ValueError if unknown."""
        if name in own:
            return own[name]
        if builtin := catalogue.BUILTIN.get(name):
            return Named(name, builtin.reference, builtin.states)
        if points := self._installed.get(name):
            if len(targets := sorted({point.value for point in points})) > 1:
                raise ValueError(f"'{name}' is both {' and '.join(targets)}; name one under the suite's 'features:'")
            return self._class(name, targets[0], place)
        if "+" in name:
            return self._together([each.strip() for each in name.split("+")], own, place)
        raise ValueError(f"there is no feature '{name}'; {suggest(name, {*own, *catalogue.BUILTIN, *self._installed})}")

    def _together(self, names: list[str], own: Own, place: Place) -> Named | None:
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"'{twice}' is combined with itself; keep one")
        found = [self.find(name, own, place) for name in names]
        members = []
        for name, each in zip(names, found, strict=True):
            if each is None:
                return None
            if not isinstance(each.source, Reference | Declaration):
                raise ValueError(f"'{name}' is already a combination; list its features instead")
            members.append(Member(name, each.source, each.states))
        combination = Combination(tuple(members))
        return Named(
            "+".join(names), combination, combination.states, "".join(each.definition for each in found if each)
        )

    def _entry(self, name: str, place: Place, own: Own) -> Named | None:
        if isinstance(place.node, str):
            return self._class(name, place.node.strip(), place)
        if not isinstance(place.node, Mapping):
            raise ValueError("a feature is a class, as in features.py:Spans, or lines of states and 'events:'")
        if place.has("use") or place.has("args"):
            return self._configured(name, place, own)
        declared = declarations.read(place, self._signatures)
        return Named(name, declared, tuple(declared.states), spell(redaction.hidden(place.node))) if declared else None

    def _configured(self, name: str, place: Place, own: Own) -> Named | None:
        if (use := place.validate(Use)) is None:
            return None
        found = self._class(name, use.use, place) if ":" in use.use else self.find(use.use, own, place)
        if found is None or not use.args:
            return found and replace(found, name=name)
        if isinstance(found.source, Declaration):
            raise ValueError(f"'{use.use}' is declared in YAML, and so takes no 'args'; remove them")
        if not isinstance(found.source, Reference):
            raise ValueError(f"'{use.use}' is a combination, and so takes no 'args'; configure its features one by one")
        source = replace(found.source, args=found.source.args | self._arguments(found.source, use, place))
        return Named(name, source, found.states, found.definition + spell(redaction.hidden(use.args)))

    def _arguments(self, source: Reference, use: Use, place: Place) -> dict[str, Any]:
        builtin = next((each for each in catalogue.BUILTIN.values() if each.reference == source), None)
        if builtin is None:
            signature = self._signatures.of(source, place.path)
            assert isinstance(signature, FeatureSignature)
            declarations.check_arguments(place, source.name, signature.constructor, source.args | use.args)
            return use.args
        read = {}
        for key, value in use.args.items():
            try:
                if key not in builtin.arguments:
                    raise ValueError(f"'{use.use}' has no argument '{key}'; {suggest(key, builtin.arguments)}")
                read[key] = builtin.arguments[key](spell(value))
            except ValueError as error:
                place.complain(str(error), "args", key)
        return read

    def _class(self, name: str, typed: str, place: Place) -> Named:
        reference = signatures.reference(typed, place.path)
        signature = self._signatures.of(reference, place.path)
        if not isinstance(signature, FeatureSignature):
            raise ValueError(f"'{reference.name}' is not a feature; make it a subclass of torchtare.Feature")
        if len(signature.states) < 2:
            raise ValueError(f"'{reference.name}' needs two of the states absent, idle and active; add one")
        if "active" in signature.states and not signature.counts_events:
            raise ValueError(f"'{reference.name}' cannot prove that it fired; give it an events() method")
        return Named(name, reference, signature.states)
