"""Usage: prepare.py FOLDER ROUNDS PORT RUNNER. Makes a fresh workspace, since OpenFL resumes from a used one."""

import os
import sys
from pathlib import Path
from string import Template

folder, rounds, port, runner = sys.argv[1:]
address = os.environ["AGGREGATOR_ADDRESS"]
plan = Template(Path("plan.yaml").read_text()).substitute(rounds=rounds, address=address, port=port, runner=runner)
os.chdir(folder)
for name in ("plan", "save", "local_state"):
    os.mkdir(name)
Path("plan/plan.yaml").write_text(plan)
Path("plan/cols.yaml").write_text("collaborators: [collaborator-1, collaborator-2]\n")
Path("plan/data.yaml").write_text("collaborator-1,none\ncollaborator-2,none\n")
