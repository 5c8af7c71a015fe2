"""Ways to time only some spans. Each turns into the text that GPUTICK_SAMPLING takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rate:
    """Times each tree of nested spans with this chance, which is above 0 and at most 1."""

    chance: float

    def __str__(self) -> str:
        return f"rate:{self.chance}"


@dataclass(frozen=True)
class Budget:
    """Times as many spans as fit in this share of the time: 0.01 slows the program by 1%."""

    share: float

    def __str__(self) -> str:
        return f"budget:{self.share}"
