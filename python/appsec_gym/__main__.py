"""The `appsec-gym` command."""

import signal
import sys

from appsec_gym._native import run_command


def main() -> None:
    # Python's SIGINT handler only sets a flag, which the native code does not check.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(sys.argv))


if __name__ == "__main__":
    main()
