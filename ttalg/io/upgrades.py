"""One upgrade step from each version of the file format to the next.

A step maps the stored name and the fields of one object to those of the next version. Objects are decoded
from the inside out, so any object within the fields is already current. Most kinds pass through unchanged.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]

_ADDED_IN_2: dict[str, Fields] = {
    "TTModel": {"link": "identity", "domain": (float("-inf"), float("inf")), "intervals": None},
    "Field": {"notation": "", "unit": "", "loose": False, "identifier": False, "gaps": None},
    "LearnedCurve": {"levels": None},
}


def _upgrade_from_1(kind: str, fields: Fields) -> tuple[str, Fields]:
    """Add the fields that version 2 introduced, with the values that reproduce version 1's behaviour."""
    return kind, _ADDED_IN_2.get(kind, {}) | fields


def _upgrade_from_2(kind: str, fields: Fields) -> tuple[str, Fields]:
    """Version 3 stores checksums of training values, flattens hyperparameters, and adds the legacy kinds."""
    fields = dict(fields)
    match kind:
        case "Field":
            # `strays` holds checksums of the training cells that could not be parsed. Version 2 stored those
            # cells as text in `levels`. They stay there, and still count as missing.
            fields |= {"strays": (), "exact_unit": False, "legacy_dates": fields.get("kind") == "date"}
        case "TTForecaster":
            fields = fields["settings"] | fields["state"]
        case "TTRegressor":
            fields = fields["settings"] | {"model": fields["model"]}
        case "Baseline":
            from ttalg.forecast.fingerprint import Fingerprint

            # "first_cycle" held the first training values, by which the baseline recognizes its series. With
            # the longest checksums, a series matches only if it matched those values themselves.
            fields["start"] = Fingerprint.of(fields.pop("first_cycle"), n_bits=32)
        case "LagModel":
            from ttalg.io.legacy import scale_regressor

            # "share" was a factor on the regressor's predictions.
            fields["regressor"] = scale_regressor(fields["regressor"], fields.pop("share"))
        case "Blend" if fields["n_origins"] == 0:  # Only a migrated forecaster has no backtest origins.
            kind = "MigratedBlend"
    return kind, fields


def _upgrade_within_3(kind: str, fields: Fields) -> tuple[str, Fields]:
    """Give intervals their point mass at zero, and express a seasonal baseline as a decomposition.

    Version 2 needs this, and so do early files of version 3. Their fields identify them.
    """
    if kind == "Intervals":
        return kind, {"zeros": None} | fields
    if kind == "LagModel":
        return kind, {"adjusted": False} | fields
    if kind == "Baseline":
        from ttalg.io.legacy import split_baseline

        return "list", {"items": split_baseline(**fields)}
    if kind in ("Blend", "MigratedBlend") and "baseline" in fields:
        from ttalg.io.legacy import blend_fields

        # Only a forecaster with automatic candidates has limits, and only that one removes outliers.
        return kind if fields["limits"] is None else "MedianFilterBlend", blend_fields(**fields)
    return kind, fields


_STEPS: dict[int, Callable[[str, Fields], tuple[str, Fields]]] = {1: _upgrade_from_1, 2: _upgrade_from_2}

VERSION = max(_STEPS) + 1
"""The version that `save` writes."""


def upgrade(kind: str, fields: Fields, version: int) -> tuple[str, Fields]:
    """The current stored name and fields of an object that was stored in this format `version`."""
    for old_version in range(version, VERSION):
        kind, fields = _STEPS[old_version](kind, fields)
    return _upgrade_within_3(kind, fields) if version <= 3 else (kind, fields)
