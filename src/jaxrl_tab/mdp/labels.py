"""The names that a file gave to states, actions and models."""

import dataclasses
from collections.abc import Hashable, Sequence

_AXES = {"state": "states", "action": "actions", "next state": "states"}


@dataclasses.dataclass(frozen=True)
class Labels:
    """Names in index order, as tuples or ranges. `None` stands for 0, 1, 2, ..."""

    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    models: Sequence[Hashable] | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            names = getattr(self, field.name)
            if names is not None and not isinstance(names, tuple | range):
                plain = names.tolist() if hasattr(names, "tolist") else names
                object.__setattr__(self, field.name, tuple(plain))

    def place(self, index: Sequence[int], *axes: str) -> str:
        """Words for a position, such as "member 3, state 0, action 'left'".

        The last entries of `index` lie on the named `axes`, and those before are the member.
        """
        index = [int(i) for i in index]
        member, within = index[: len(index) - len(axes)], index[len(index) - len(axes) :]
        words = []
        if self.models is not None and len(member) == 1:
            words.append(f"model {self.models[member[0]]!r}")
        elif member:
            words.append(f"member {member[0] if len(member) == 1 else tuple(member)}")
        for axis, i in zip(axes, within, strict=True):
            names = getattr(self, _AXES[axis])
            words.append(f"{axis} {i if names is None else names[i]!r}")
        return ", ".join(words)
