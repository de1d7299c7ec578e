"""Schemathesis makes requests from the OpenAPI document, and holds each answer against it."""

import os
import subprocess
import sys
from pathlib import Path

from conftest import KEY, call

SEED = os.environ.get("SEED", "1")
EXAMPLES = os.environ.get("EXAMPLES", "100")

SETTINGS = """
[dictionaries]
accounts = {{ values = ["shop"] }}
batches = {{ values = ["orders"] }}
providers = {{ values = ["zapster", "meta"] }}
ids = {{ values = ["{job}"] }}
numbers = {{ values = ["5511999999999", "+55 11 99999-0001", "group:120363279776130958"] }}
secrets = {{ values = ["{key}"] }}

# Made-up names find nothing, so most requests get real ones.
[parameters]
"path.account" = {{ dictionary = "accounts", probability = 0.7 }}
"query.account" = {{ dictionary = "accounts", probability = 0.7 }}
"body.account" = {{ dictionary = "accounts", probability = 0.7 }}
"path.batch" = {{ dictionary = "batches", probability = 0.7 }}
"body.provider" = {{ dictionary = "providers", probability = 0.7 }}
"path.id" = {{ dictionary = "ids", probability = 0.5 }}
"path.secret" = {{ dictionary = "secrets", probability = 0.7 }}
"body.to" = {{ dictionary = "numbers", probability = 0.8 }}
"""


def test_no_answer_is_a_5xx_or_departs_from_the_spec(
    api: str, sandbox: str, tmp_path: Path
) -> None:
    message = {"to": "5511999999999", "text": "Hello", "batch": "orders"}
    job = call(f"{api}/v1/accounts/shop/messages?wait=30", message)["job_id"]
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(job=job, key=KEY))
    words = [
        *("run", f"{api}/openapi.json", f"--header=Authorization: Bearer {KEY}"),
        *(f"--seed={SEED}", f"--max-examples={EXAMPLES}", "--continue-on-failure"),
        # A schema cannot say which numbers exist or which times have passed, so Ritmo rightly
        # refuses some requests that fit it.
        *("--checks=all", "--exclude-checks=positive_data_acceptance"),
    ]
    env = {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("hooks.py")),
        "WEBHOOK_URL": f"{sandbox}/events",
    }
    program = Path(sys.executable).with_name("schemathesis")
    subprocess.run([program, *words], cwd=tmp_path, env=env, check=True)
