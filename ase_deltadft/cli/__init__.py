"""The ``deltadft`` command. Each subcommand parses, calls one public function and prints."""

from . import importing, info, training, using  # noqa: F401  (they register their commands)
from .shell import main

__all__ = ["main"]
