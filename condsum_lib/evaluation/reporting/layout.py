"""What the user has chosen for the tables: which rows and columns, and under which names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from condsum_lib.errors import CondsumError, suggest


@dataclass(frozen=True)
class TableLayout:
    """Notebook 06's parameters of these names. A column goes by its name in `scores.csv`, or its heading."""

    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)

    def name(self, *aliases: str) -> str:
        """The user's name for a system or a column, or else the last of its aliases."""
        return next((self.names[alias] for alias in aliases if alias in self.names), aliases[-1])

    def check(self, systems: Collection[str], columns: Collection[str]) -> None:
        """Refuse what no table has, since a misspelt name would otherwise drop a row in silence."""
        for parameter, given, known in [
            ("names", self.names, {*systems, *columns}),
            ("rows", self.rows or [], systems),
            ("columns", self.columns or [], columns),
        ]:
            for wanted in given:
                is_glob = parameter != "names" and any(fnmatchcase(name, wanted) for name in known)
                if wanted not in known and not is_glob:
                    advice = suggest(wanted, known)
                    raise CondsumError(f"Parameter {parameter} holds {wanted!r}, but no table does. {advice}")


def chosen_places(wanted: Sequence[str], aliases: Sequence[Sequence[str]]) -> list[int]:
    """The places of the rows or columns that these names or globs ask for, in that order.

    >>> chosen_places(["lead", "mtft*"], [["mtft a"], ["copy"], ["Lead-3", "lead"], ["mtft b"]])
    [2, 0, 3]
    """
    places = (
        place
        for pattern in wanted
        for place, names in enumerate(aliases)
        if any(name == pattern or fnmatchcase(name, pattern) for name in names)
    )
    return list(dict.fromkeys(places))
