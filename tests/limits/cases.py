from tests.limits import command, fields, inside_runs, requests

CASES = [*requests.CASES, *fields.CASES, *inside_runs.CASES, *command.CASES]
