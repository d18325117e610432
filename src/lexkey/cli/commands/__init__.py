"""One module for each command."""

from lexkey.cli.commands.aggregate import aggregate
from lexkey.cli.commands.check import check
from lexkey.cli.commands.compact import compact
from lexkey.cli.commands.copy import copy
from lexkey.cli.commands.delete import delete
from lexkey.cli.commands.dump import dump
from lexkey.cli.commands.expire import expire
from lexkey.cli.commands.explain import explain
from lexkey.cli.commands.get import get
from lexkey.cli.commands.load import load
from lexkey.cli.commands.ls import ls
from lexkey.cli.commands.purge import purge
from lexkey.cli.commands.scan import scan
from lexkey.cli.commands.usage import usage
from lexkey.cli.commands.vacuum import vacuum

COMMANDS = [
    *(ls, scan, get, aggregate, dump, load),
    *(delete, purge, expire),
    *(usage, check, compact, vacuum, copy, explain),
]
