"""One module for each command."""

from lexkey.cli.commands import check, compact, copy, dump, explain, get, load, ls, purge, scan

COMMANDS = [
    ls.ls,
    scan.scan,
    get.get,
    dump.dump,
    load.load,
    purge.purge,
    check.check,
    compact.compact,
    copy.copy,
    explain.explain,
]
