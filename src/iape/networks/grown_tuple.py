"""A record that can gain fields after it was released as a named tuple."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Self


class GrownTuple:
    """For a dataclass. It unpacks and is indexed as its `_fields` alone, as it used to."""

    _fields: ClassVar[tuple[str, ...]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._asdict().values())

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def _asdict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
