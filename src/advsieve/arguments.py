"""The one way in which settings are checked: pydantic constraints on a typed signature."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from functools import cache, partial, wraps
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from advsieve.errors import InputError, require


def not_a_switch(value: Any) -> Any:
    """Refuse true and false, which pydantic would read as 1 and 0."""
    require(not isinstance(value, bool), "Input should be a number")
    return value


NUMBER = BeforeValidator(not_a_switch)
Count = Annotated[int, Field(ge=1), NUMBER]
Natural = Annotated[int, Field(ge=0), NUMBER]
AtLeastTwo = Annotated[int, Field(ge=2), NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), NUMBER]
Proportion = Annotated[float, Field(gt=0, le=1), NUMBER]

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def is_own(definition: Any) -> bool:
    """Say whether a class or function is advsieve's, and not a user's or a library's."""
    return str(getattr(definition, "__module__", "")).partition(".")[0] == "advsieve"


def parameters_of(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the arguments of a function, or of a class's own constructor."""
    # For a class, `signature` would stop at a `__new__` that takes anything.
    function = partial(factory.__init__, None) if isinstance(factory, type) else factory  # type: ignore[misc]
    try:
        return inspect.signature(function, eval_str=True).parameters
    except NameError:  # An annotation that exists only for the type checker.
        parameters = inspect.signature(function).parameters
        return {name: each.replace(annotation=Any) for name, each in parameters.items()}


@cache
def schema_of(factory: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    open_ended = False
    declared = getattr(factory, "__dataclass_fields__", {}).items()
    # The signature of a dataclass shows only a placeholder for these.
    made_anew = {name: each.default_factory for name, each in declared if each.default_factory is not MISSING}
    for name, parameter in parameters_of(factory).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            open_ended = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            default = made_anew[name]() if name in made_anew else default
            # The prefix keeps names such as `copy` or `json` clear of pydantic's own.
            fields[f"setting_{name}"] = (kind, Field(default, alias=name))
    config = ConfigDict(extra="allow" if open_ended else "forbid", arbitrary_types_allowed=True)
    return create_model("Settings", __config__=config, **fields)


def validate(schema: Any, values: Mapping[str, Any], section: str) -> Any:
    """Return `values` as an instance of the pydantic model `schema`, or name each setting at fault."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults: dict[str, list[str]] = {}
        for fault in error.errors():
            key = ".".join(filter(None, [section, *key_path(values, fault["loc"], fault["type"])]))
            if fault["type"] == "missing":
                faults[key] = ["a value is needed"]
            elif fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                faults[key] = ["there is no such setting; `--cfg job` lists them"]
            else:
                shown = key if isinstance(fault["input"], dict) else f"{key}={fault['input']}"
                faults.setdefault(shown, []).append(fault["msg"].removeprefix("Value error, ").rstrip("."))
        lines = [f"{key}: {', or '.join(reasons)}." for key, reasons in faults.items()]
        raise InputError("\n".join(lines)) from error


def key_path(values: Any, location: tuple[int | str, ...], fault_type: str) -> list[str]:
    """Return the steps of `location` that are config keys: pydantic adds the members of a union."""
    path = []
    for step in location:
        if isinstance(values, Mapping) and (step in values or fault_type == "missing"):
            path.append(str(step))
            values = values.get(step)
    return path


def checked_arguments(factory: Callable[..., Any], given: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Return `given` in the types that the signature of `factory` asks for."""
    found = {
        name.removeprefix("setting_"): value for name, value in validate(schema_of(factory), given, section)
    }
    return {name: found[name] for name in given}


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Make a function or an `__init__` check its arguments on every call."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return function(**checked_arguments(function, signature.bind(*arguments, **named).arguments, ""))  # type: ignore[call-arg]

    return call


def check_fields(instance: Any) -> None:
    """Check a dataclass, from its `__post_init__`. Fields that a user's subclass adds are theirs to check."""
    own = next(filter(is_own, type(instance).__mro__))
    given = {name: getattr(instance, name) for name in parameters_of(own)}
    for name, value in checked_arguments(own, given, "").items():
        object.__setattr__(instance, name, value)
