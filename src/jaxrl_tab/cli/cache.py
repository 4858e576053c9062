"""Keeps compiled code from one command to the next, since compiling is most of a short one."""

import warnings

import jax
import platformdirs

MOST_BYTES = 256 * 2**20
_LEAST_SECONDS = 0.05  # JAX's default of 1 would leave out most of our programs.


def keep_compiled_code() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless the user has set it up."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    try:
        folder = platformdirs.user_cache_path("jaxrl-tab")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # What is in it will be run.
    except (OSError, RuntimeError):  # There is no home, or it cannot be written.
        return
    # After a full disk or a damaged entry JAX compiles as usual, so the answer needs no warning.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)
