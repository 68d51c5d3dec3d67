"""The command's arguments. Nothing here imports NumPy or Numba before a kernel is read.

Each command has a function here that declares its arguments, and one of the same name in
`commands` that runs it.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any, NoReturn

from fastntk._arguments import limits
from fastntk._runtime.version import __version__
from fastntk.cli import numerals, words
from fastntk.kernels import registry

_ABOUT = "Coefficients, spectra and learning curves of neural tangent kernels and their kin."


class _Parser(ArgumentParser):
    """A parser that raises its errors, so that they are reported like any other, in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -1e3 is a value, not an option

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def build() -> ArgumentParser:
    """Return the parser of the whole command."""
    epilog = (
        f"A kernel is one word, such as {', '.join(registry.examples())}; `fastntk kernels` lists "
        "their parameters. A list stands in brackets, as in weight_var=[2,1.5]. Whole numbers may "
        "be typed 1000000, 1e6 or 1_000_000."
    )
    parser = _Parser(prog="fastntk", description=_ABOUT, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"fastntk {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=epilog)

    command("kernels", "list the families of kernels and their parameters")
    _compile(command("compile", "compile everything now, so that nothing has to wait for it later"))
    _table(command("table", "write the Maclaurin coefficients, one column for each kernel"))
    _coefficient(command("coefficient", "print single coefficients, at orders up to 1e15"))
    _asymptotics(
        command("asymptotics", "print the asymptotic series of the coefficients or the eigenvalues")
    )
    _spectrum(command("spectrum", "write the Mercer eigenvalues on a sphere or a cube"))
    _learning_curve(
        command("learning-curve", "predict the test error of kernel ridge regression on a sphere")
    )
    _training_curve(
        command("training-curve", "predict the test and train errors during training on a sphere")
    )
    _compare(command("compare", "say how two kernels' RKHS relate, with the best constants"))
    _paper(command("paper", "print Table 1 of Chen and Xu (arXiv 2009.10683)"))
    _validate(
        command("validate", "check against mpmath, and exit with 1 if a value is out of bounds")
    )
    return parser


# The arguments of each command.


def _compile(parser: ArgumentParser) -> None:
    _add_whole(parser, "--jobs", "N", "compile in N processes (default: one for each core)")


def _table(parser: ArgumentParser) -> None:
    _add_kernels(parser)
    _add_whole(parser, "--order", "N", "the last order, at most 1e15", required=True)
    _add_whole(parser, "--start", "M", "the first order (default: 0)", default=0)
    _add_method(parser)
    _add_digits_and_log(parser)
    _add_output(parser)
    _add_plot(parser, "the coefficients and their asymptotes")
    parser.add_argument(
        "--scaled", action="store_true", help="in the picture, divide by each kernel's law of decay"
    )


def _coefficient(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] KERNEL [KERNEL ...] N [N ...] [--digits D] [--log] [--prove]"
    parser.add_argument("kernel", type=words.kernel, metavar="KERNEL")
    parser.add_argument(
        "others", type=_kernel_or_order, nargs="+", metavar="N", help="more kernels, and the orders"
    )
    _add_digits_and_log(parser)
    _add_prove(parser, "each coefficient")


def _kernel_or_order(typed: str) -> Any:
    is_word = typed.strip()[:1].isalpha()
    return words.kernel(typed) if is_word else numerals.one_of_several(typed)


def _asymptotics(parser: ArgumentParser) -> None:
    _add_kernels(parser)
    _add_whole(parser, "--terms", "J", "the number of terms, at most 100 (default: 8)", default=8)
    _add_dim(parser, effect="take the eigenvalues in place of the coefficients: ")
    _add_whole(parser, "--digits", "D", "the digits of each term (default: 15)", default=15)
    parser.add_argument("--latex", action="store_true", help="print the formulas in LaTeX")
    _add_output(parser, "write the terms to a .csv file")


def _spectrum(parser: ArgumentParser) -> None:
    _add_kernels(parser)
    _add_dim(parser, required=True)
    _add_whole(parser, "--degree", "L", "the last degree, at most 1e5", required=True)
    parser.add_argument("--domain", type=str.lower, choices=limits.SPECTRA, default="sphere")
    _add_output(parser)
    _add_plot(parser, "the eigenvalues")


def _learning_curve(parser: ArgumentParser) -> None:
    _add_kernels(parser)
    _add_dim(parser, required=True)
    _add_whole(
        parser, "--samples", "N", "one number: the largest size, at most 1e12", required=True
    )
    _add_task(parser)
    _add_output(parser)
    _add_plot(parser, "the errors")


def _training_curve(parser: ArgumentParser) -> None:
    _add_kernels(parser)
    _add_dim(parser, required=True)
    parser.add_argument(
        "--samples",
        type=numerals.samples,
        metavar="N",
        required=True,
        help="the size of the training set, or inf",
    )
    parser.add_argument(
        "--times",
        type=numerals.whole_or_real,
        metavar="T",
        required=True,
        help="one number: the last time or step, on half the mean squared error",
    )
    parser.add_argument(
        "--learning-rate",
        type=numerals.real,
        metavar="R",
        help="take steps in place of the flow; the loss is half the mean squared error",
    )
    _add_task(parser)
    _add_output(parser)
    _add_plot(parser, "the errors")


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument("a", type=words.kernel, metavar="A")
    parser.add_argument("b", type=words.kernel, metavar="B")
    _add_dim(parser, effect="compare on one sphere: ")
    parser.add_argument("--domain", type=str.lower, choices=limits.DOMAINS, default="sphere")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _add_plot(parser, "the ratio and its bounds")
    _add_prove(parser, "each constant")
    _add_whole(parser, "--digits", "D", "with --prove, the digits of the bounds")


def _paper(parser: ArgumentParser) -> None:
    _add_whole(parser, "--order", "N", "the order (default: 100)", default=100)
    _add_whole(parser, "--digits", "D", "compute in mpmath, to so many digits")
    parser.add_argument("--latex", action="store_true", help="print a LaTeX table")
    _add_output(parser, "a .csv or .tex file (default: print)")
    _add_plot(parser, "Figure 1")


def _validate(parser: ArgumentParser) -> None:
    # `validating` fills in the defaults, so that it can refuse an option in the wrong place.
    _add_kernels(parser, nargs="*")
    _add_whole(parser, "--order", "N", "check a table to this order (default: 1000)")
    _add_method(parser)
    _add_dim(parser, effect="check eigenvalues too: ")
    _add_whole(parser, "--degree", "L", "the last degree to check, at most 1000 (default: 30)")
    _add_whole(parser, "--random", "N", "in place of KERNEL, run a campaign of N random kernels")
    _add_whole(parser, "--seed", "S", "the campaign's seed (default: 0)")
    _add_whole(parser, "--first", "I", "the number of its first case (default: 0)")
    _add_output(parser, "append a JSON line for each case, and skip those already there")
    _add_whole(parser, "--jobs", "N", "run the campaign in N processes")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run the campaign on this Dask cluster"
    )


# Arguments that several commands have.


def _add_whole(parser: ArgumentParser, flag: str, metavar: str, help: str, **options: Any) -> None:
    parser.add_argument(flag, type=numerals.whole, metavar=metavar, help=help, **options)


def _add_kernels(parser: ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument("kernels", type=words.kernel, nargs=nargs, metavar="KERNEL")


def _add_dim(parser: ArgumentParser, effect: str = "", required: bool = False) -> None:
    parser.add_argument(
        "--dim",
        type=numerals.dim,
        metavar="D",
        required=required,
        help=f"{effect}the ambient dimension, 2 to 1e6",
    )


def _add_method(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=limits.METHODS,
        default="auto",
        help="series composes all the way; auto, the default, is faster and more accurate",
    )


def _add_digits_and_log(parser: ArgumentParser) -> None:
    _add_whole(parser, "--digits", "D", "compute in mpmath, to so many digits")
    parser.add_argument(
        "--log",
        action="store_true",
        help="write natural logarithms, which also hold values beyond the range of float64",
    )


def _add_prove(parser: ArgumentParser, subject: str) -> None:
    parser.add_argument(
        "--prove",
        action="store_true",
        help=f"give proven bounds on {subject}, to 30 digits or --digits (the proof extra)",
    )


def _add_task(parser: ArgumentParser) -> None:
    """Add what describes a regression on the sphere."""
    parser.add_argument(
        "--target",
        type=numerals.powers,
        action="extend",
        metavar="L=V",
        required=True,
        help="the target's mean square in each degree, as in 1=1,2=0.5",
    )
    parser.add_argument(
        "--ridge",
        type=numerals.real,
        metavar="R",
        default=0,
        help="added to the Gram matrix's diagonal (default: 0)",
    )
    parser.add_argument(
        "--noise",
        type=numerals.real,
        metavar="V",
        default=0,
        help="the variance of the labels' noise (default: 0)",
    )
    parser.add_argument(
        "--no-check",
        dest="check",
        action="store_false",
        help="solve the equations also where real errors may be far larger",
    )


def _add_output(
    parser: ArgumentParser, help: str = "a .npy, .csv or .parquet file (default: print)"
) -> None:
    parser.add_argument("-o", "--output", type=_file, metavar="FILE", help=help)


def _add_plot(parser: ArgumentParser, subject: str) -> None:
    parser.add_argument(
        "--plot", type=_file, metavar="FILE", help=f"draw {subject} to a .png, .pdf or .svg file"
    )


def _file(typed: str) -> Path:
    if typed.endswith(("/", "\\")):  # which `Path` would drop
        raise ArgumentTypeError(f"must name a file, not the folder {typed!r}")
    return Path(typed)
