"""A user's function or environment, whose keyword parameters are its settings."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    PydanticUserError,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from faraday.config.user_code import error_location, load_module, part_file
from faraday.errors import FaradayError

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_BY_POSITION = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.POSITIONAL_ONLY)


class _Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, ser_json_inf_nan="strings", validate_default=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_typed(cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        """Match a choice that was typed as text, and make a path absolute so that other processes find it."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        literals = [kind for kind in (annotation, *get_args(annotation)) if get_origin(kind) is Literal]
        choices = [choice for kind in literals for choice in get_args(kind)]
        if value not in choices:
            value = next((each for each in choices if str(each).lower() == str(value).lower()), value)
        value = validate(value)
        return value.expanduser().absolute() if isinstance(value, Path) else value


@dataclass(frozen=True)
class UserFunction:
    """A user's function with its settings. It travels as a name and JSON, and each process loads it."""

    part: str  # file.py:name
    options: dict[str, Any]

    def __call__(self, argument: Any) -> Any:
        bound = self._bound
        try:
            return bound(argument)
        except Exception as error:
            place, name = error_location(error, part_file(self.part)), self.part.rpartition(":")[2]
            raise FaradayError(f"{name}() in {place} raised {type(error).__name__}: {error}") from error

    def __str__(self) -> str:
        return self.part

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFunction, (self.part, self.options)

    @cached_property
    def _bound(self) -> Callable[[Any], Any]:
        return partial(
            load_function(self.part), **typed_options(self.part, options_model(self.part), self.options)
        )


def typed_options(part: str, model: type[BaseModel], stored: dict[str, Any]) -> dict[str, Any]:
    """The stored JSON values, as the types that the user declared."""
    try:
        return dict(model(**stored))
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise FaradayError(f"The stored settings no longer fit {part}. {faults}.") from None


def class_options_model(part: str) -> type[BaseModel]:
    """The settings of a class, which are its constructor's parameters."""
    module, name = load_module(part_file(part)), part.rpartition(":")[2]
    if not isinstance(kind := getattr(module, name, None), type):
        own = [k for k, c in vars(module).items() if isinstance(c, type) and c.__module__ == module.__name__]
        hint = f" It has {', '.join(own)}." if own else ""
        raise FaradayError(f"{part_file(part)} has no class named {name}.{hint}")
    parameters = [] if kind.__init__ is object.__init__ else inspect.signature(kind).parameters.values()  # type: ignore[misc]
    return _model(part, kind.__module__, parameters, "is built with its settings as keyword arguments")


def options_model(part: str) -> type[BaseModel]:
    """The function's settings, with their types and defaults."""
    function = load_function(part)
    if inspect.iscoroutinefunction(function):
        raise FaradayError(f"{part} must be a plain function, not an async one.")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or parameters[0].kind not in _BY_POSITION:
        raise FaradayError(f"{part} must take what it works on as its first parameter.")
    return _model(
        part, function.__module__, parameters[1:], "gets one argument, and its other parameters are settings"
    )


def _model(part: str, module: str, parameters: Iterable[inspect.Parameter], rule: str) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for each in parameters:
        has_type, has_default = each.annotation is not each.empty, each.default is not each.empty
        if each.kind not in _BY_NAME or each.name.startswith("_") or not (has_type or has_default):
            raise FaradayError(f"{part} {rule}, such as `scale: float = 1.0`. That doesn't fit `{each}`.")
        kind = each.annotation if has_type else Any if each.default is None else type(each.default)
        fields[each.name] = kind, each.default if has_default else ...
    try:
        model = create_model("Options", __base__=_Options, __module__=module, **fields)
        model.model_rebuild()
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition(". ")[0].splitlines()[0]
        raise FaradayError(f"{part} has a setting whose type can't be stored as JSON: {cause}.") from None
    return model


def load_function(part: str) -> Callable[..., Any]:
    module, name = load_module(part_file(part)), part.rpartition(":")[2]
    function = getattr(module, name, None)
    if not callable(function) or isinstance(function, type):
        own = [
            k for k, f in vars(module).items() if inspect.isfunction(f) and f.__module__ == module.__name__
        ]
        hint = f" It has {', '.join(own)}." if own else ""
        raise FaradayError(f"{part_file(part)} has no function named {name}.{hint}")
    return function  # type: ignore[no-any-return]
