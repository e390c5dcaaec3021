"""The global names of a random function, for `mlir_ad` and for JAX."""

from types import ModuleType

import jax
from function_table import namespace


def vocabulary(library: ModuleType) -> dict[str, object]:
    """What JAX lacks is given to it in a plainer form."""
    lax = library.lax

    def repeat(count, one, step, carry):
        if library is jax:
            return lax.fori_loop(0, count, step, carry)
        return lax.while_loop(
            lambda s: s[0] < count * one, lambda s: (s[0] + 1, step(*s)), (0, carry)
        )[1]

    def scan(step, carry, xs, reverse, checkpoint):
        def split(carry, x):
            *carry, y = step(*carry, x)
            return carry, y

        options = {} if library is jax else {"checkpoint": checkpoint}
        carry, ys = lax.scan(split, carry, xs, reverse=reverse, **options)
        return [*carry, ys]

    def doubled_slope(function, mode):
        """A rule that differs from the true derivative shows whether it is used."""

        def doubled(values):
            return library.tree.map(lambda x: 2 * x, values)

        if library is jax:
            # In a scan, JAX forgets a custom rule once it has been through reverse mode.
            return lambda *x: [2 * y - lax.stop_gradient(y) for y in function(*x)]
        if mode == "jvp":
            custom = library.custom_jvp(function)
            custom.defjvp(lambda x, dx: (custom(*x), doubled(library.jvp(function, x, dx)[1])))
        else:
            custom = library.custom_vjp(function)
            custom.defvjp(
                lambda *x: (custom(*x), x), lambda x, dy: doubled(library.vjp(function, *x)[1](dy))
            )
        return custom

    def pad(x, value, widths):
        # JAX fails to transpose in the value alone.
        return lax.pad(x + 0 * value if library is jax else x, value, widths)

    helpers = {f.__name__: f for f in (repeat, scan, doubled_slope, pad)}
    return namespace(library) | helpers | {"ad": library}
