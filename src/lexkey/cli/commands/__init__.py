"""Every command, in modules by what it is for."""

from lexkey.cli.commands.aggregate import aggregate, rollup
from lexkey.cli.commands.copy import copy
from lexkey.cli.commands.delete import delete
from lexkey.cli.commands.load import load
from lexkey.cli.commands.log import changes, log
from lexkey.cli.commands.reading import dump, explain, get, ls, scan
from lexkey.cli.commands.tenants import purge, usage
from lexkey.cli.commands.upkeep import check, compact, expire, vacuum

COMMANDS = [
    *(ls, scan, get, aggregate, rollup, dump, load),
    *(delete, purge, expire),
    *(log, changes),
    *(usage, check, compact, vacuum, copy, explain),
]
