"""The table from the names in a file to the code. Nothing else ties the format to a class.

The keys of `KINDS`, and those of each kind's `fields`, are the format: files store them, and a test compares
them with the manual's list. Everything else may change. After renaming an attribute and its argument from
`gain` to `alpha`, write ``_fields(..., gain="alpha")``, and every file still opens. To change what is stored,
add a step to `ttalg.io.upgrades`.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeAlias

from ttalg.io import adapters

Source: TypeAlias = str | Callable[[Any], Any]  # An attribute's name, or a function of the object.


class Kind(NamedTuple):
    """How the objects of one class are stored.

    Attributes
    ----------
    location : str
        The class, as "module:name". Only a file that holds this kind imports the module.
    fields : dict
        For each stored name, the attribute that has its value, or a function that gets it from the object.
    build : callable, optional
        Called as ``build(cls, **values)``, where the class cannot be called as ``cls(**values)``. The keyword
        of a value is the name of its attribute, or its stored name if a function gets it.
    """

    location: str
    fields: Mapping[str, Source]
    build: Callable[..., Any] | None = None

    def takes(self, cls: type) -> bool:
        """Whether `cls` is stored as this kind.

        A subclass is not, since it would be loaded without its own code. The exception is an abstract kind,
        such as `Solver`, whose fields name the subclass.
        """
        module = self.location.partition(":")[0]
        if module not in sys.modules:  # No instance can exist yet, so there is no need to import the module.
            return False
        own = resolve_name(self.location)
        return issubclass(cls, own) if inspect.isabstract(own) else cls is own

    def values(self, obj: Any) -> dict[str, Any]:
        """The fields of `obj`, by their stored names."""
        return {
            name: attrgetter(source)(obj) if isinstance(source, str) else source(obj)
            for name, source in self.fields.items()
        }

    def restore(self, values: Mapping[str, Any]) -> Any:
        """The object that has these fields."""
        if values.keys() != self.fields.keys():
            raise ValueError(f"it has the fields {list(values)} in place of {list(self.fields)}")
        keywords = {
            source if isinstance(source, str) else name: values[name] for name, source in self.fields.items()
        }
        cls = resolve_name(self.location)
        return cls(**keywords) if self.build is None else self.build(cls, **keywords)


def _fields(names: str = "", /, **others: Source) -> dict[str, Source]:
    """A kind's `fields`. ``_fields("a b", c="_c")`` gives ``{"a": "a", "b": "b", "c": "_c"}``."""
    return {name: name for name in names.split()} | others


_BLEND_FIELDS = _fields(
    "layout decomposition anchor models online_models changes backtest errors limits outliers"
)

KINDS = {
    # Trains and models.
    "TensorTrain": Kind("ttalg:TensorTrain", _fields("cores")),
    "TTMatrix": Kind("ttalg:TTMatrix", _fields("cores")),
    "TTModel": Kind(
        "ttalg:TTModel", _fields("weights features means intercept schema link domain intervals")
    ),
    "MultiTargetModel": Kind("ttalg:MultiTargetModel", _fields("models")),
    "ClassModel": Kind("ttalg:ClassModel", _fields("models classes")),
    "Intervals": Kind(
        "ttalg.model.intervals:Intervals", _fields("quantiles squares unit terms region ceiling zeros")
    ),
    "SizeTerm": Kind("ttalg.model.intervals:SizeTerm", _fields("column knots effects is_category")),
    "Region": Kind("ttalg.model.intervals:Region", _fields("columns slopes centres radius")),
    # Columns and feature maps.
    "Schema": Kind("ttalg.features:Schema", _fields("fields names")),
    "Field": Kind(
        "ttalg.features:Field",
        _fields("kind levels notation unit loose identifier gaps strays exact_unit legacy_dates"),
    ),
    "Polynomial": Kind("ttalg.features:Polynomial", _fields("size domain")),
    "Chebyshev": Kind("ttalg.features:Chebyshev", _fields("size domain")),
    "Legendre": Kind("ttalg.features:Legendre", _fields("size domain")),
    "Fourier": Kind("ttalg.features:Fourier", _fields("size domain")),
    "BSpline": Kind("ttalg.features:BSpline", _fields("size degree domain")),
    "OneHot": Kind("ttalg.features:OneHot", _fields("categories")),
    "LearnedCurve": Kind(
        "ttalg.features:LearnedCurve", _fields("knots coefficients trend reach missing levels")
    ),
    "LearnedDate": Kind(
        "ttalg.features:LearnedDate",
        _fields("knots coefficients trend reach missing levels frequencies amplitudes"),
    ),
    "LearnedLevels": Kind("ttalg.features:LearnedLevels", _fields("levels coefficients")),
    # A forecaster.
    "TTForecaster": Kind(
        "ttalg.forecast.forecaster:TTForecaster",
        _fields(
            "lags exog_lags horizon regressor changes linear period bounds",
            blend="_blend",
            n_inputs="_n_inputs",
            names="_names",
            clock="_clock",
            never_negative="_never_negative",
        ),
        adapters.forecaster,
    ),
    "Blend": Kind("ttalg.forecast.blend:Blend", _BLEND_FIELDS),
    "Decomposition": Kind(
        "ttalg.forecast.decomposition.components:Decomposition",
        _fields("is_multiplicative seasons input_terms date_rules date_effects step_scale mean_level"),
    ),
    "Season": Kind("ttalg.forecast.decomposition.components:Season", _fields("period profile")),
    "InputTerm": Kind(
        "ttalg.forecast.decomposition.components:InputTerm", _fields("column delay centre slope")
    ),
    "Anchor": Kind("ttalg.forecast.phase:Anchor", _fields("tick start gain")),
    "Fingerprint": Kind("ttalg.forecast.fingerprint:Fingerprint", _fields("checksums n_bits")),
    "Smoother": Kind("ttalg.forecast.smoothers:Smoother", _fields("drift gain damped")),
    "RateSmoother": Kind("ttalg.forecast.demand:RateSmoother", _fields("gain mean_level min_rate")),
    "SeasonalSmoother": Kind(
        "ttalg.forecast.smoothers:SeasonalSmoother", _fields("period seasonal_gain gain persistence trend")
    ),
    "LagModel": Kind(
        "ttalg.forecast.lag_model:LagModel",
        _fields("layout changes linear regressor slopes intercept adjusted"),
    ),
    "Layout": Kind("ttalg.forecast.lags:Layout", _fields("sources delays")),
    "Backtest": Kind("ttalg.forecast.backtest:Backtest", _fields("names errors weights")),
    "ErrorModel": Kind(
        "ttalg.forecast.intervals:ErrorModel", _fields("spread n_tested level_power season_power shape")
    ),
    "DemandModel": Kind("ttalg.forecast.intervals:DemandModel", _fields("mean_size variation")),
    "Clock": Kind("ttalg.data.timeline:Clock", _fields("step rule")),
    "MedianFilterBlend": Kind("ttalg.io.legacy:MedianFilterBlend", _BLEND_FIELDS),
    "MigratedBlend": Kind("ttalg.io.legacy:MigratedBlend", _BLEND_FIELDS),
    "ScaledRegressor": Kind("ttalg.io.legacy:ScaledRegressor", _fields("regressor factor")),
    # Its regressor, and the regressor's settings.
    "TTRegressor": Kind(
        "ttalg.estimators.regressor:TTRegressor",
        _fields(
            "features rank alpha penalty solver loss intervals max_parameters fit_intercept max_sweeps tol "
            "init shuffle callback random_state verbose",
            device=adapters.device_name,
            model=lambda regressor: getattr(regressor, "model_", None),
        ),
        adapters.regressor,
    ),
    "Solver": Kind(
        "ttalg:Solver",
        _fields(name=adapters.solver_name, settings=lambda solver: solver.get_params()),
        adapters.solver,
    ),
    "Ridge": Kind("ttalg:Ridge", _fields()),
    "Roughness": Kind("ttalg:Roughness", _fields("order")),
    "Huber": Kind("ttalg.losses:Huber", _fields()),
    "LogLoss": Kind("ttalg.losses:LogLoss", _fields()),
    "Quantile": Kind("ttalg.losses:Quantile", _fields("level")),
    "SquaredError": Kind("ttalg.losses:SquaredError", _fields()),
    "Tweedie": Kind("ttalg.losses:Tweedie", _fields("power")),
    "Generator": Kind("numpy.random:Generator", _fields("bit_generator")),
    "RandomState": Kind(
        "numpy.random:RandomState",
        _fields(state=lambda rng: rng.get_state(legacy=False)),
        adapters.random_state,
    ),
    **{
        name: Kind(f"numpy.random:{name}", _fields("state"), adapters.bit_generator)
        for name in adapters.BIT_GENERATORS
    },
    "SeedSequence": Kind(
        "numpy.random:SeedSequence",
        _fields("entropy spawn_key pool_size n_children_spawned"),
        adapters.seed_sequence,
    ),
    # Labels, keys, and the containers of settings.
    "list": Kind("builtins:list", _fields(items=tuple), adapters.positional),
    "set": Kind("builtins:set", _fields(items=tuple), adapters.positional),
    "frozenset": Kind("builtins:frozenset", _fields(items=tuple), adapters.positional),
    "range": Kind("builtins:range", _fields("start stop step"), adapters.positional),
    "bytes": Kind("builtins:bytes", _fields(hex=bytes.hex), lambda cls, hex: cls.fromhex(hex)),
    "complex": Kind("builtins:complex", _fields("real imag")),
    "Decimal": Kind("decimal:Decimal", _fields(text=str), adapters.positional),
    "Fraction": Kind("fractions:Fraction", _fields("numerator denominator")),
    "UUID": Kind("uuid:UUID", _fields("hex")),
    **{
        name: Kind(f"pathlib:{name}", _fields(text=str), adapters.positional)
        for name in ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
    },
    **{
        name: Kind(f"ipaddress:{name}", _fields(text=str), adapters.positional)
        for name in ("IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network")
    },
    "date": Kind("datetime:date", _fields("year month day")),
    "time": Kind("datetime:time", _fields(text=str), lambda cls, text: cls.fromisoformat(text)),
    "datetime": Kind(
        "datetime:datetime", _fields("fold", text=str, zone=adapters.zone_name), adapters.zoned_datetime
    ),
    "timedelta": Kind("datetime:timedelta", _fields("days seconds microseconds")),
    "Timestamp": Kind(
        "pandas:Timestamp", _fields(utc="asm8", zone=adapters.timestamp_zone), adapters.zoned_timestamp
    ),
    "Timedelta": Kind("pandas:Timedelta", _fields(duration="asm8"), adapters.positional),
    "Period": Kind("pandas:Period", _fields("ordinal", freq=attrgetter("freqstr"))),
    "Interval": Kind("pandas:Interval", _fields("left right closed")),
}
