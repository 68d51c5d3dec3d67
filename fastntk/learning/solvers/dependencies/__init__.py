"""Which rows add nothing to the others, for a given kernel.

`search` leads. `coincidences` finds equal and parallel rows, after `balance` has put the columns in
like units. `features` describes the rows by the kernel's form, and `rank` finds the linear
relations among those features.
"""

from fastntk.learning.solvers.dependencies.coincidences import groups_of_several
from fastntk.learning.solvers.dependencies.search import SEARCHES, Dependencies, Search, find

__all__ = ["SEARCHES", "Dependencies", "Search", "find", "groups_of_several"]
