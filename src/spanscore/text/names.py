"""Making a name that nothing else has."""

from collections.abc import Callable, Container
from itertools import chain, count


def free_name(name: str, taken: Container[object], fold: Callable[[str], str] = str) -> str:
    """The name, with "-2", "-3" and so on added if it is taken once folded."""
    choices = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(choice for choice in choices if fold(choice) not in taken)


def unique_names(names: list[str]) -> list[str]:
    """The names, each made free of the earlier ones in whatever case, as a file's must be."""
    taken: dict[str, str] = {}
    for name in names:
        free = free_name(name, taken, str.casefold)
        taken[free.casefold()] = free
    return list(taken.values())
