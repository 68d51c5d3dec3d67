"""The command's arguments. Nothing here imports NumPy or Numba before a kernel is read."""

import argparse
import re
from typing import Any, NoReturn

from fastntk._arguments.limits import DOMAINS, METHODS, SPECTRA
from fastntk._runtime.version import __version__
from fastntk.cli import words
from fastntk.kernels import registry


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -1e3 is a value, not an option

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def build() -> argparse.ArgumentParser:
    about = "Coefficients, spectra and learning curves of neural tangent kernels and their kin."
    epilog = (
        f"A kernel is one word, such as {', '.join(registry.examples())}; `fastntk kernels` lists "
        "their parameters. A list stands in brackets, as in weight_var=[2,1.5]. Whole numbers may "
        "be typed 1000000, 1e6 or 1_000_000."
    )
    parser = _Parser(prog="fastntk", description=about, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"fastntk {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str) -> Any:
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog
        ).add_argument

    def whole(add: Any, flag: str, letter: str, purpose: str, **more: Any) -> None:
        add(flag, type=words.whole, metavar=letter, help=purpose, **more)

    def kernels(add: Any, count: str) -> None:
        add("kernels", type=words.kernel, nargs=count, metavar="KERNEL")

    def task(add: Any) -> None:
        powers = "the target's mean square in each degree, as in 1=1,2=0.5"
        add(
            "--target",
            type=words.powers,
            action="extend",
            metavar="L=V",
            help=powers,
            required=True,
        )
        ridge, noise = "added to the Gram matrix's diagonal", "the variance of the labels' noise"
        add("--ridge", type=words.real, metavar="R", default=0, help=f"{ridge} (default: 0)")
        add("--noise", type=words.real, metavar="V", default=0, help=f"{noise} (default: 0)")
        unchecked = "solve the equations also where real errors may be far larger"
        add("--no-check", dest="check", action="store_false", help=unchecked)
        output(add)
        plot(add, "the errors")

    def method(add: Any) -> None:
        purpose = "series composes all the way; auto, the default, is faster and more accurate"
        add("--method", type=str.lower, choices=METHODS, default="auto", help=purpose)

    def output(add: Any, purpose: str = "a .npy, .csv or .parquet file (default: print)") -> None:
        add("-o", "--output", type=words.file, metavar="FILE", help=purpose)

    def plot(add: Any, what: str) -> None:
        add(
            "--plot",
            type=words.file,
            metavar="FILE",
            help=f"draw {what} to a .png, .pdf or .svg file",
        )

    in_mpmath, ambient = "compute in mpmath, to so many digits", "the ambient dimension, 2 to 1e6"
    logarithms = "write natural logarithms, which also hold values beyond the range of float64"

    command("kernels", "list the families of kernels and their parameters")

    add = command("compile", "compile everything now, so that nothing has to wait for it later")
    whole(add, "--jobs", "N", "compile in N processes (default: one for each core)")

    add = command("table", "write the Maclaurin coefficients, one column for each kernel")
    kernels(add, "+")
    whole(add, "--order", "N", "the last order, at most 1e15", required=True)
    whole(add, "--start", "M", "the first order (default: 0)", default=0)
    method(add)
    whole(add, "--digits", "D", in_mpmath)
    add("--log", action="store_true", help=logarithms)
    output(add)
    plot(add, "the coefficients and their asymptotes")

    add = command("coefficient", "print single coefficients, at orders up to 1e15")
    add("kernel", type=words.kernel, metavar="KERNEL")
    add("orders", type=words.one_of_several, nargs="+", metavar="N", help="the orders")
    whole(add, "--digits", "D", in_mpmath)
    add("--log", action="store_true", help=logarithms)

    add = command("spectrum", "write the Mercer eigenvalues on a sphere or a cube")
    kernels(add, "+")
    add("--dim", type=words.dim, metavar="D", help=ambient, required=True)
    whole(add, "--degree", "L", "the last degree, at most 1e5", required=True)
    add("--domain", type=str.lower, choices=SPECTRA, default="sphere")
    output(add)
    plot(add, "the eigenvalues")

    add = command("learning-curve", "predict the test error of kernel ridge regression on a sphere")
    kernels(add, "+")
    add("--dim", type=words.dim, metavar="D", help=ambient, required=True)
    whole(add, "--samples", "N", "one number: the largest size, at most 1e12", required=True)
    task(add)

    add = command("training-curve", "predict the test and train errors during training on a sphere")
    kernels(add, "+")
    add("--dim", type=words.dim, metavar="D", help=ambient, required=True)
    size = "the size of the training set, or inf"
    add("--samples", type=words.samples, metavar="N", help=size, required=True)
    add(
        "--times",
        type=words.size,
        metavar="T",
        help="one number: the last time or step, on half the mean squared error",
        required=True,
    )
    steps = "take steps in place of the flow; the loss is half the mean squared error"
    add("--learning-rate", type=words.real, metavar="R", help=steps)
    task(add)

    add = command("compare", "say how two kernels' RKHS relate, with the best constants")
    add("a", type=words.kernel, metavar="A")
    add("b", type=words.kernel, metavar="B")
    add("--dim", type=words.dim, metavar="D", help=f"compare on one sphere: {ambient}")
    add("--domain", type=str.lower, choices=DOMAINS, default="sphere")
    add("--json", action="store_true", help="print one JSON object")
    plot(add, "the ratio and its bounds")

    add = command("paper", "print Table 1 of Chen and Xu (arXiv 2009.10683)")
    whole(add, "--order", "N", "the order (default: 100)", default=100)
    plot(add, "Figure 1")

    add = command("validate", "check against mpmath, and exit with 1 if a value is out of bounds")
    kernels(add, "*")
    whole(add, "--order", "N", "check a table to this order (default: 1000)")
    method(add)
    add("--dim", type=words.dim, metavar="D", help=f"check eigenvalues too: {ambient}")
    whole(add, "--degree", "L", "the last degree to check, at most 1000 (default: 30)")
    whole(add, "--random", "N", "in place of KERNEL, run a campaign of N random kernels")
    whole(add, "--seed", "S", "the campaign's seed (default: 0)")
    whole(add, "--first", "I", "the number of its first case (default: 0)")
    output(add, "append a JSON line for each case, and skip those already there")
    whole(add, "--jobs", "N", "run the campaign in N processes")
    add("--scheduler", metavar="ADDRESS", help="run the campaign on this Dask cluster")
    return parser
