"""Which spellings are one category, and which category a value belongs to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from fastmlp.data.text import MISSING, TRUTH_VALUES, normalize

_RARE = 0.2  # of the commonest spelling's count
BOOLEANS = {**TRUTH_VALUES, "yes": 1.0, "no": 0.0}


def merge_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The category that each value belongs to, which is named by its commonest spelling.

    Spacing never matters. Letter case matters unless all its differences look like slips.
    """
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    spellings = {value: normalize(value, keep_case=True) for value in counts}
    for value, spelling in sorted(spellings.items()):
        groups[spelling.casefold()][spelling] += counts[value]
    keep_case = not _are_slips({key: group for key, group in groups.items() if len(group) > 1})
    keys = {value: text if keep_case else text.casefold() for value, text in spellings.items()}
    commonest: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value.swapcase())):
        commonest.setdefault(keys[value], value.strip())
    return {value: commonest[key] for value, key in keys.items()}


def _are_slips(groups: Mapping[str, Counter[str]]) -> bool:
    """Whether the other spellings of words are rare, or are whole styles such as upper case."""
    if any(len(set(filter(str.isalpha, key))) < 2 for key in groups):
        return False  # a and A, or the genotypes BB, Bb and bb
    common = {
        key: group
        for key, group in groups.items()
        if sorted(group.values())[-2] > max(1, _RARE * max(group.values())) and key not in BOOLEANS
    }
    are_styles = all(
        spelling in (key, key.upper(), key.title(), key.capitalize())
        for key, group in common.items()
        for spelling in group
    )
    return not common or (are_styles and len(groups) > 1 and max(map(len, groups)) > 2)


def as_number(text: str) -> float | None:
    """The number that a category is spelled as, if any."""
    try:
        return None if "_" in text or len(text) > 15 else float(text)
    except ValueError:
        return TRUTH_VALUES.get(text.casefold())


def _keys(value: str) -> tuple[object, ...]:
    return normalize(value, keep_case=True), normalize(value), as_number(value.strip())


class CategoryIndex:
    """Finds a value among known categories: as spelled, then normalised, then as a number."""

    def __init__(self, categories: Sequence[str]) -> None:
        self.exact = {value: code for code, value in enumerate(categories)}

    def find(self, value: str) -> int | None:
        """A value's position among the categories, or None."""
        if value in self.exact:
            return self.exact[value]
        for index, key in zip(self._indexes, _keys(value), strict=True):
            if key is not None and len(codes := index.get(key, [])) == 1:
                return codes[0]
        # Other programs turn NA or None into a null, and a null into NA or None.
        if normalize(value) in MISSING:
            codes = [code for key in MISSING for code in self._indexes[1].get(key, ())]
            return self.exact.get("", codes[0] if len(codes) == 1 else None)
        return None

    @cached_property
    def _indexes(self) -> list[dict[object, list[int]]]:
        indexes: list[dict[object, list[int]]] = [{}, {}, {}]
        for value, code in self.exact.items():
            for index, key in zip(indexes, _keys(value), strict=True):
                index.setdefault(key, []).append(code)
        return indexes
