"""Options that several commands share, and the parsers of their values."""

import csv
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option
from typer.models import OptionInfo

import fastmlp

if TYPE_CHECKING:
    from fastmlp.data.dataset import Dataset

Repeated = list[str] | None  # the values of an option that may be given several times
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or a .mat of Thetas.")]
DataPath = Annotated[
    Path,
    Argument(metavar="DATA", help="A table, arrays, a folder of images, or - for standard input."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(min=1, max=64, help="By default chosen from the work.")]
Task = Annotated[
    Literal["classify", "regress"] | None, Option(help="Where the label could be either.")
]
RecipeName = Annotated[
    Literal["auto", "classic"], Option(help="Settings from the data, or the exercise's.")
]
Holdout = Annotated[
    float | None,
    Option(
        "--holdout",
        "--held-out",
        help="The fraction kept for testing. [default: 0.2, up to 5,000 rows]",
    ),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]


def output_option(metavar: str, help: str) -> OptionInfo:
    """The option that names the file to write."""
    return Option("--output", "-o", metavar=metavar, help=help)


def _columns(help: str) -> OptionInfo:
    return Option(metavar="COLUMNS", help=help)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose dataclass parameters are spread out into options of their own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def run(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    spread = [p for name, p in own.items() if name not in groups]
    spread += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    vars(run)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run


@dataclass
class ReadOptions:
    """How to read DATA."""

    target: Annotated[
        str | None, _columns("The label: names or positions (0 first, -1 last), with commas.")
    ] = None
    labels: Annotated[Path | None, Option(metavar="FILE", help="A file of the labels.")] = None
    drop: Annotated[Repeated, _columns("Columns to leave out.")] = None
    categorical: Annotated[Repeated, _columns("Categorical columns, such as codes.")] = None
    numeric: Annotated[Repeated, _columns("Numeric columns; text in them is missing.")] = None
    date_format: Annotated[
        Repeated, Option(metavar="[COLUMN=]FORMAT", help="Such as %d/%m/%Y or born=%Y%m%d.")
    ] = None
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Sample weights.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether row 1 holds column names.")
    ] = None
    separator: Annotated[str | None, Option(help="Between a text table's columns.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, . or ,")] = None
    encoding: Annotated[str | None, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook.")] = None
    features: Annotated[
        str | None, Option(metavar="ARRAY", help="Which array of a .mat or .npz.")
    ] = None
    picture: Annotated[
        str | None, Option(metavar="HxW", help="The images' shape, such as 28x28.")
    ] = None
    pixel_order: Annotated[
        Literal["rows", "columns"] | None, Option(help="How a row lists pixels.")
    ] = None

    def open(self, path: Path, **more: Any) -> Dataset:
        """Call `open_data` with these options and `more`."""
        given = vars(self) | more
        shape = whole_numbers("--picture", given.pop("picture") or "", "x")
        if self.picture and len(shape) != 2:
            raise ValueError(
                f"--picture takes a height and a width, such as 28x28; got {self.picture!r}"
            )
        given["shape"] = shape or None
        given["order"] = {"rows": "C", "columns": "F", None: None}[given.pop("pixel_order")]
        given["target"] = self.target and _names([self.target])
        for name in ("drop", "categorical", "numeric"):
            given[name] = _names(given[name] or [])
        given["date_format"] = _date_formats(self.date_format or [])
        return fastmlp.open_data(path, **given)


@dataclass
class SplitOptions:
    """How to split the rows, if not at random."""

    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Never split a group of rows, such as a patient's."),
    ] = None
    time: Annotated[str | None, Option(metavar="COLUMN", help="Test on the latest rows.")] = None


def _names(lists: list[str]) -> list[str]:
    """Names with commas between them. One that holds a comma has quotes around it, as in CSV."""
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row]


def _date_formats(given: list[str]) -> str | dict[str, str] | None:
    formats = {name: form for name, _, form in (text.rpartition("=") for text in given)}
    if not all("%" in form for form in formats.values()) or ("" in formats and len(given) > 1):
        raise ValueError(
            f"--date-format takes one format such as %d/%m/%Y, or COLUMN=FORMAT for each; got {given}"
        )
    return formats.get("") or formats or None


@dataclass
class RecipeOptions:
    """Changes to the recipe that both `train` and `sweep` take."""

    effort: Annotated[str | None, Option(help="fast, default or best: time for accuracy.")] = None
    activation: Annotated[
        str | None,
        Option(
            help="sigmoid, tanh, relu, gelu, silu or identity; or one for each layer, with commas."
        ),
    ] = None
    output: Annotated[str | None, Option(help="Output units: sigmoid, softmax or linear.")] = None
    loss: Annotated[
        str | None, Option(help="squared_error, absolute_error, huber, quantile or poisson.")
    ] = None
    quantile: Annotated[float | None, Option(help="Predict this quantile.")] = None
    solver: Annotated[str | None, Option(help="lbfgs, cg, tnc, gd, sgd, adam or rmsprop.")] = None
    batch_size: Annotated[int | None, Option(min=1, help="Rows in each update.")] = None
    weight_decay: Annotated[float | None, Option(help="Decoupled, as in AdamW.")] = None
    ensemble: Annotated[int | None, Option(min=1, help="How many networks to average.")] = None
    augment: Annotated[bool, Option("--augment", help="Distort the training images.")] = False
    autocast: Annotated[
        bool | None, Option(help="Train wide layers in bfloat16, where the CPU has it.")
    ] = None

    def changes(self, **more: Any) -> dict[str, Any]:
        """These options and `more`, as fields of a recipe."""
        from fastmlp.model.recipe import loss_settings

        given = {**vars(self), **more, "augment": 1.0 if self.augment else None}
        if self.activation and "," in self.activation:
            given["activation"] = _names([self.activation])
        by_loss = loss_settings(given.pop("loss"), given.pop("quantile"))
        settings = [*given.items(), *by_loss.items()]
        return {name: value for name, value in settings if value is not None}


def whole_numbers(option: str, text: str, separator: str = ",") -> tuple[int, ...]:
    """Numbers such as 64,64. Nothing, or 0, is no numbers."""
    parts = [part.strip() for part in text.lower().split(separator) if part.strip()]
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{option} takes whole numbers such as 64{separator}32; got {text!r}")
    return () if parts == ["0"] else tuple(map(int, parts))


def pairs(option: str, text: str | None) -> dict[str, str]:
    """A mapping such as 10=zero,1=one."""
    items = [item.rpartition("=") for item in text.split(",")] if text else []
    if not all(equals for _, equals, _ in items):
        raise ValueError(f"{option} takes pairs such as 10=0,1=one; got {text!r}")
    return {key.strip(): value.strip() for key, _, value in items}
