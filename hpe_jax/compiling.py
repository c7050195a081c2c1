"""How XLA compiles our steps, and where the results are kept."""

import importlib.util
import re
import warnings
from typing import Any

import jax

from hpe_jax.cache import cache_folder

# XLA aborts when a lane is kept waiting for 40 s, as it is when the process is suspended.
OPTIONS: dict[str, Any] = {"xla_cpu_collective_call_terminate_timeout_seconds": 2**31 - 1}
# Python 3.11's JAX drops our barriers before it fuses, which makes a CPU up to 9 times slower.
# Accelerators may need that pass, so it stays where one of their plugins is installed.
if jax.__version_info__ < (0, 11) and not any(
    map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
):
    OPTIONS["xla_disable_hlo_passes"] = "cse_barrier_expander"


def keep_compilations() -> None:
    """Later runs skip compiling, in the cache folder unless the user has chosen a place."""
    if jax.config.jax_compilation_cache_dir:
        return
    folder, show = cache_folder() / "compiled", warnings.showwarning
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

    def drop_damaged(message: Any, *where: Any) -> None:
        """JAX writes entries in place. It notices one that is cut off, but never replaces it."""
        if not (found := re.match(r"Error \w+ persistent .* entry for '(\w+)'", str(message))):
            return show(message, *where)
        for entry in folder.glob(f"{found[1]}-*"):
            entry.unlink(missing_ok=True)
        return None

    warnings.showwarning = drop_damaged  # type: ignore[assignment]
