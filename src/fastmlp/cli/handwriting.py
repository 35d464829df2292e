"""`fastmlp read` and `fastmlp draw`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import fastmlp
from fastmlp.cli.options import Json
from fastmlp.cli.printing import say, say_json, tell
from fastmlp.errors import error_context
from fastmlp.files import check_outputs

if TYPE_CHECKING:
    from fastmlp.digits.reader import Reading

OwnModel = Annotated[
    Path | None, Option("--model", help="Your own model of images, or a .mat of Thetas.")
]


def read(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Photos, scans or drawings.")],
    model_path: OwnModel = None,
    annotate: Annotated[
        Path | None,
        Option(
            "--annotate",
            "-o",
            help="Save each image beside what the network saw: a file, or for several a folder.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Read the handwritten digits in images."""
    from fastmlp.digits.reader import digit_model

    outputs = _annotation_paths(annotate, images) if annotate else [None] * len(images)
    check_outputs(outputs, [*images, model_path])
    model = digit_model(fastmlp.load(model_path) if model_path else None)
    results: list[dict[str, object]] = []
    for image, output in zip(images, outputs, strict=True):
        try:
            with error_context(image):
                reading = fastmlp.read_digits(image, model)
        except (ValueError, OSError) as error:  # one bad file must not stop the others
            problem = f"{image}: {error.strerror}" if isinstance(error, OSError) else str(error)
            results.append({"file": str(image), "text": "", "digits": [], "error": problem})
            tell(f"error: {problem}")
            continue
        results.append({"file": str(image), **reading.as_dict()})
        if output:
            fastmlp.save_annotated(reading, output)
        if not as_json:
            _print(image, reading, is_named=len(images) > 1)
    if as_json:
        say_json(results)
    raise typer.Exit(any("error" in result for result in results))


def _print(image: Path, reading: Reading, is_named: bool) -> None:
    if is_named:
        say(f"{image}: {reading.text.replace(chr(10), ' ')}")
    elif reading.digits:
        say(reading.text)
    if not reading.digits:
        tell(f"{image}: no digits found")
    for number, digit in enumerate(reading.digits, 1):
        if digit.doubt:
            tell(f"{image}: digit {number}, read as {digit.text}, is doubtful: {digit.doubt}")


def _annotation_paths(given: Path, images: list[Path]) -> list[Path]:
    if len(images) == 1 and not given.is_dir():
        return [given]
    given.mkdir(exist_ok=True)
    stems = [image.stem for image in images]
    if len(set(stems)) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return [given / f"{stem}-read.png" for stem in stems]


def draw(
    model_path: OwnModel = None,
    port: Annotated[int, Option(min=0, max=65535, help="By default any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Draw on a local page, and watch the network read it."""
    import webbrowser

    with fastmlp.DrawingServer(fastmlp.load(model_path) if model_path else None, port) as server:
        print(f"Draw at {server.url} and stop with Ctrl-C.", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(server.url)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
