"""Prints docs/python-reference.md, from the package's signatures and docstrings."""

import importlib
import inspect

MODULES = """numpy numpy.linalg numpy.fft lax nn ops random scipy.special scipy.linalg
tree flatten_util config debug logic errors"""


def signature(member):
    if inspect.isclass(member):
        return ""
    whole = inspect.signature(member)
    parameters = [p.replace(annotation=p.empty) for p in whole.parameters.values()]
    return str(inspect.Signature(parameters)).replace(", /", "")


def summary(member):
    return " ".join(inspect.getdoc(member).split("\n\n")[0].split()).replace("|", "\\|")


def section(name):
    module = importlib.import_module(name)
    members = {key: getattr(module, key) for key in module.__all__}
    members = {key: x for key, x in members.items() if not inspect.ismodule(x)}
    described = [
        key
        for key, x in members.items()
        if inspect.isroutine(x)
        or (
            type(x).__module__ == "builtins"
            and inspect.isclass(x)
            and x.__module__.startswith("mlir_ad")
        )
    ]
    lines = [f"## `{name}`", "", "| Name | Meaning |", "| --- | --- |"]
    for key in described:
        member = members.pop(key)
        lines.append(f"| `{key}{signature(member)}` | {summary(member)} |")
    return "\n".join(
        lines + (["", f"Also: {', '.join(f'`{key}`' for key in members)}."] if members else [])
    )


def main():
    print("# Python reference\n")
    print("Made by `scripts/python_reference.py`. `help()` has the rest of each docstring.")
    print("`mlir_ad.tree_util` has the functions of `tree` under the names of `jax.tree_util`.")
    for name in ["mlir_ad", *(f"mlir_ad.{each}" for each in MODULES.split())]:
        print(f"\n{section(name)}")


if __name__ == "__main__":
    main()
