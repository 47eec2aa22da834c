from tests.limits import command, crowds, fields, inside_runs, requests

CASES = [*requests.CASES, *fields.CASES, *inside_runs.CASES, *command.CASES, *crowds.CASES]
