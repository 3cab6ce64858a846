"""The `sheaf` command."""

import signal
import sys

from sheafdb import _native


def main() -> None:
    # Python's own handler would not run until the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(["sheaf", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
