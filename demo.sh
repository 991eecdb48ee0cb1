#!/usr/bin/env bash
# Set up .venv with the core alone, which needs no torch, and run the demo. Arguments go to `everlearn demo`.
set -euo pipefail
project=$(dirname "$0")
[ -x "$project/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$project/.venv"
"$project/.venv/bin/python" -m pip install --quiet --editable "$(cd "$project" && pwd)"
"$project/.venv/bin/everlearn" demo "$@"
echo "To have the everlearn command, first run: source $project/.venv/bin/activate"
