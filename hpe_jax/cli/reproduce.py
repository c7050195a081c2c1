"""`hpe-jax reproduce`."""

import logging

from absl import flags

from hpe_jax.cli import common, sweep
from hpe_jax.cli.parsing import define, given
from hpe_jax.errors import HpeError, require_choice
from hpe_jax.experiments.papers import ALIASES, EXPERIMENTS
from hpe_jax.files import user_path

OPERANDS = "NAME... "
_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    about = "A folder with prima/, afw/, and aflw/ or aflw_crops/. Without it Prima is downloaded."
    define(values, "source", about, user_path)
    define(values, "out", "The folder of all experiments; by default runs/reproduce.", user_path)
    define(values, "folds", "Which folds to run, such as 1,3; by default all.", int, many=True)
    common.define_device(values)
    common.define_plugin(values)
    sweep.define_search(values)
    common.define_recipe_flags(values, many=True)


def run(values: flags.FlagValues, *names: str) -> int:
    if not names:
        print(
            "Name any of these, or `all`. --steps, --folds, --angles and --seed lower the budget."
        )
        print(common.format_table([[f"  {name}", e.title] for name, e in EXPERIMENTS.items()]))
        return 0
    for name in names:
        require_choice("experiment", name.lower(), [*EXPERIMENTS, *ALIASES, "all"])
    chosen = dict.fromkeys(ALIASES.get(name.lower(), name.lower()) for name in names)
    placement, changes, status = common.placement(values), sweep.listed_settings(values), 0
    common.keep_compilations()
    from hpe_jax.experiments.reproduce import reproduce

    for name in EXPERIMENTS if "all" in chosen else chosen:
        print(EXPERIMENTS[name].title, flush=True)
        try:
            options = given(values, ("search", "folds", "validation"))
            status |= sweep.print_ranking(
                *reproduce(name, values.source, placement, changes, **options)
            )
        except HpeError as error:  # the others may have their data
            _log.warning("hpe-jax: %s: %s", name, error)
            status = 1
    return status
