"""python -m bench.local_judge fit

Writes the embedded judge's regression, from all labelled rows.
"""

import json
import sys

import msgspec

from bench.local_judge import fitting
from bench.local_judge.sets import StoredReadings
from spanscore.judge.local.method import MODEL, REGRESSION_FILE, REVISION

if __name__ == "__main__":
    if sys.argv[1:] != ["fit"]:
        sys.exit(__doc__)
    regression = fitting.fit(fitting.training_claims(StoredReadings().read))
    record = fitting.PROVENANCE | {"network": f"{MODEL}@{REVISION}"}
    text = json.dumps(record | msgspec.to_builtins(regression), indent=2)
    REGRESSION_FILE.write_text(f"{text}\n", encoding="utf-8")
    print(text)
