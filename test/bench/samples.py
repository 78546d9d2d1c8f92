# SPDX-License-Identifier: BSD-3-Clause
"""Reads the records that `measure` prints.

A record is a line "@record ROUND NAME READER [ARGUMENT...]", and then a program's output as it is.
outputs.py has the readers.
"""

import re
import sys
import textwrap
from collections import defaultdict

from outputs import READERS

# Each figure's value in each round that measured it.
Samples = defaultdict[str, dict[int, float]]


def read_samples(records: str) -> tuple[Samples, bool]:
    """Also returns whether every record could be read. The others are shown on standard error."""
    samples: Samples = defaultdict(dict)
    complete = True
    for record in re.split(r"(?m)^@record ", records)[1:]:
        heading, _, output = record.partition("\n")
        round_number, name, reader, *arguments = heading.split()
        try:
            for figure, value in READERS[reader](name, output.strip(), *arguments):
                if value is not None:
                    samples[figure][int(round_number)] = value
        except (ValueError, LookupError, TypeError) as error:
            ending = "\n".join(output.strip().splitlines()[-5:])
            print(f"bench: cannot read {name} of round {round_number}: {error!r}",
                  textwrap.indent(ending, "    "), sep="\n", file=sys.stderr)
            complete = False
    return samples, complete
