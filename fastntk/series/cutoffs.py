"""Where one method gives way to the next. tools/tune_cutoffs.py measures these.

They are read at each call, so tests lower them to run the long methods on short series.
"""

DIRECT = 1024  # the longest series that the schoolbook sums take; 512 or more, but in tests
BLOCKS = 16  # a longer one is cut into more than half this many blocks, and at most this many
THREADED_BLOCK = 65536  # the shortest block that is worth waking a second thread for
