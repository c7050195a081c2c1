"""The `hpe-jax` command. JAX is imported only once a command's flags are found good."""

import gc
import importlib
import importlib.metadata
import logging
import os
import signal
import sys

from absl import flags

from hpe_jax.cli.parsing import describe_flags, parse_flags
from hpe_jax.errors import HpeError, require_choice

COMMANDS = {
    "predict": "Poses from photos, folders, videos or a camera",
    "train": "Train and test one configuration under a protocol",
    "evaluate": "Score saved or bundled weights on a data set",
    "sweep": "Compare optimisers, networks or any setting",
    "reproduce": "The papers' tables and figures beside ours",
    "calibrate": "Fit a model's uncertainty to your own faces",
    "label": "Fit whole rotations to the landmarks in a CSV",
    "bench": "Measure throughput and latency, and profile layers",
    "export": "Write a model as ONNX",
}
_RESUMABLE = {"train", "sweep", "reproduce"}
_HELP = {"--help", "-help", "-h", "help"}


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    gc.set_threshold(200_000)  # importing and tracing make many objects, and little garbage
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    log = logging.getLogger("hpe_jax")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS narrates its work there
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        return _dispatch(arguments)
    except BrokenPipeError:  # as under `head`; Python must not complain of it again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (HpeError, OSError) as error:
        print(f"hpe-jax: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("hpe-jax: this computer is out of memory.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = " The same command resumes." if set(arguments[:1]) & _RESUMABLE else ""
        print(f"hpe-jax: stopped.{advice}", file=sys.stderr)
        return 130


def _dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name == "--version":
        print(importlib.metadata.version("hpe-jax"))
    elif name in _HELP:
        lines = "\n".join(f"  {command:11}{job}" for command, job in COMMANDS.items())
        print(f"Usage: hpe-jax COMMAND [FLAGS]\n\n{lines}\n\nCOMMAND --help lists its flags.")
    else:
        require_choice("command", name, COMMANDS)
        command, values = importlib.import_module(f"hpe_jax.cli.{name}"), flags.FlagValues()
        command.define_flags(values)
        operands = getattr(command, "OPERANDS", "")
        if _HELP.intersection(rest):
            print(f"Usage: hpe-jax {name} {operands}[FLAGS]\n{COMMANDS[name]}.\n")
            print(describe_flags(values))
        else:
            return command.run(values, *parse_flags(name, values, rest, bool(operands))) or 0
    return 0
